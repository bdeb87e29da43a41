"""The tables. Times are seconds since 1970, and amounts are token units."""

from enum import StrEnum
from time import time

from sqlalchemy import JSON, BigInteger, Double, Enum, ForeignKey, Index, MetaData, String
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from fedsense.api import InvitationState, TaskStatus
from fedsense.rules.verdicts import Reason


class Phase(StrEnum):
    """Where a round stands. `rounds.lifecycle` describes each phase and what moves it on."""

    # Never stored: a round gets its row as it leaves this phase.
    WAITING = "waiting"
    HELD = "held"
    OPEN = "open"
    UNMASKING = "unmasking"
    CLOSED = "closed"
    FAILED = "failed"
    REPORTED = "reported"
    SETTLED = "settled"


class ReceiptRecall(StrEnum):
    """After a restore, a task asks its members for the receipts that it may have forgotten."""

    ASKING = "asking"
    # Its operator will wait for no more answers.
    WAIVED = "waived"


class Purpose(StrEnum):
    LINK = "link"
    SESSION = "session"


def _by_value(members: type[StrEnum]) -> Enum:
    return Enum(
        members, native_enum=False, length=32, values_callable=lambda them: list(map(str, them))
    )


class Table(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(column_0_label)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map = {
        float: Double,
        list[int]: JSON,
        list[str]: JSON,
        dict[str, float]: JSON,
        Phase: _by_value(Phase),
        Purpose: _by_value(Purpose),
        Reason: _by_value(Reason),
        ReceiptRecall: _by_value(ReceiptRecall),
        TaskStatus: _by_value(TaskStatus),
    }


class Deployment(Table):
    """The one contract that this platform uses, and the last block that it wrote to."""

    __tablename__ = "deployment"

    contract: Mapped[str] = mapped_column(String(42), primary_key=True)
    chain_id: Mapped[int] = mapped_column(BigInteger)
    coordinator: Mapped[str] = mapped_column(String(42))
    # Whether its token is the development one, which the coordinator deployed.
    mints: Mapped[bool]
    last_block: Mapped[int] = mapped_column(BigInteger)
    last_block_hash: Mapped[str]
    # Follows from the relayer's key, and new operators' and tasks' keys follow from it.
    key_seed: Mapped[bytes | None]
    # Whether the chain itself has been put back to a backup, which undid what came after.
    was_rolled_back: Mapped[bool] = mapped_column(default=False)


class SentTransaction(Table):
    """One of the relayer's, saved before it is sent. It has a block once it is confirmed."""

    __tablename__ = "transactions"

    nonce: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    block: Mapped[int | None] = mapped_column(BigInteger)
    recipient: Mapped[str | None] = mapped_column(String(42))
    gas: Mapped[int] = mapped_column(BigInteger)
    data: Mapped[bytes]


class Operator(Table):
    __tablename__ = "operators"

    address: Mapped[str] = mapped_column(String(42), primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    secret: Mapped[bytes]
    password_hash: Mapped[str | None]


class Ticket(Table):
    """What lets a browser act as an operator: a one-time link, or the session that follows."""

    __tablename__ = "tickets"

    token_hash: Mapped[str] = mapped_column(String(64), primary_key=True)
    operator_address: Mapped[str] = mapped_column(ForeignKey("operators.address"))
    purpose: Mapped[Purpose]
    expires_at: Mapped[float]


class ApiToken(Table):
    __tablename__ = "api_tokens"

    token_hash: Mapped[str] = mapped_column(String(64), primary_key=True)
    operator_address: Mapped[str] = mapped_column(ForeignKey("operators.address"))
    label: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=time)

    operator: Mapped[Operator] = relationship(lazy="joined")


class Publication(Table):
    """A task's spec and key, saved before the chain hears of it, so that a crash loses neither."""

    __tablename__ = "publications"

    spec: Mapped[str] = mapped_column(primary_key=True)
    operator_address: Mapped[str] = mapped_column(ForeignKey("operators.address"))
    task_key: Mapped[bytes]
    # The score to beat, on the reference data.
    baseline: Mapped[float | None]
    # What the task's kind calls them, so that a page need not load it.
    metric: Mapped[str]
    baseline_name: Mapped[str]
    initial_model: Mapped[str] = mapped_column(index=True)
    reference: Mapped[str | None] = mapped_column(index=True)
    created_at: Mapped[float] = mapped_column(default=time)


class Task(Table):
    __tablename__ = "tasks"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    spec: Mapped[str] = mapped_column(ForeignKey("publications.spec"), unique=True)
    operator_address: Mapped[str] = mapped_column(ForeignKey("operators.address"), index=True)
    name: Mapped[str]
    status: Mapped[TaskStatus] = mapped_column(default=TaskStatus.WAITING, index=True)
    note: Mapped[str] = mapped_column(default="")
    rounds: Mapped[int]
    completed: Mapped[int] = mapped_column(default=0)
    settled: Mapped[int] = mapped_column(default=0)
    # What the next round starts from: the latest model, and the latest report or else the spec.
    model: Mapped[str]
    model_root: Mapped[str]
    head: Mapped[str]
    # When a worker next has something to do for the task.
    due_at: Mapped[float | None] = mapped_column(default=0.0, index=True)
    transaction: Mapped[str]
    # Why the last attempt to unmask or judge its current round failed.
    failure: Mapped[str | None]
    # Whether the chain may have more rounds for it than `rounds`.
    is_topping_up: Mapped[bool] = mapped_column(default=False)
    # Whether it may have had members that the database does not know.
    was_restored: Mapped[bool] = mapped_column(default=False)
    recall: Mapped[ReceiptRecall | None]
    # The ids of all whom it has tried to name as auditors. None if only the chain's logs can say.
    auditors: Mapped[list[str] | None] = mapped_column(default=list)

    def current_round(self, session: Session) -> "Round | None":
        """The round after the last settled one, unless it is still waiting to open."""
        return session.get(Round, (self.id, self.settled + 1))


class Invitation(Table):
    __tablename__ = "invitations"

    id: Mapped[int] = mapped_column(primary_key=True)
    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), index=True)
    token_hash: Mapped[str] = mapped_column(String(64), unique=True)
    revoked: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float] = mapped_column(default=time)
    # The operator's own note. It is never published.
    label: Mapped[str] = mapped_column(default="")
    # How many keys it admits, or None for any number. Removing a member gives no use back.
    uses: Mapped[int | None]
    used: Mapped[int] = mapped_column(default=0)
    expires_at: Mapped[float | None]

    @property
    def state(self) -> InvitationState:
        if self.revoked:
            return InvitationState.REVOKED
        if self.uses is not None and self.used >= self.uses:
            return InvitationState.USED
        if self.expires_at is not None and time() >= self.expires_at:
            return InvitationState.EXPIRED
        return InvitationState.VALID


class Member(Table):
    """Someone who was let into a task. Without a session, they have paused or left."""

    __tablename__ = "members"

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    address: Mapped[str] = mapped_column(String(42), primary_key=True)
    session_hash: Mapped[str | None] = mapped_column(String(64), index=True)
    invitation_id: Mapped[int | None] = mapped_column(ForeignKey("invitations.id"))
    joined_at: Mapped[float] = mapped_column(default=time)
    declaration: Mapped[bytes | None]
    cells_given: Mapped[int | None]
    mask_key: Mapped[bytes | None]
    # The edge that it means to send to.
    edge: Mapped[str | None] = mapped_column(String(42))
    # It let a deadline pass, and has sent nothing since. Rounds ask it, and do not wait for it.
    is_unresponsive: Mapped[bool] = mapped_column(default=False)
    # It has not joined since a restore, so it may have a newer session than this.
    is_from_backup: Mapped[bool] = mapped_column(default=False)
    # When it answered its task's recall, and with which receipt.
    recall_answered_at: Mapped[float | None]
    recalled_receipt: Mapped[bytes | None]
    # When its operator removed it, unless it has been invited back since.
    removed_at: Mapped[float | None]

    invitation: Mapped[Invitation | None] = relationship(lazy="raise")


class Removal(Table):
    """A member's removal, under the round whose report lists it. It outlasts a readmission."""

    __tablename__ = "removals"

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    round: Mapped[int] = mapped_column(primary_key=True)
    address: Mapped[str] = mapped_column(String(42), primary_key=True)


IS_REMOVALS_MEMBER = (Member.task_id == Removal.task_id) & (Member.address == Removal.address)


class Edge(Table):
    """A machine that a task's operator has named to filter and sum for the people near it."""

    __tablename__ = "edges"

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    address: Mapped[str] = mapped_column(String(42), primary_key=True)
    is_dismissed: Mapped[bool]
    url: Mapped[str | None]
    session_hash: Mapped[str | None] = mapped_column(String(64))
    # The latest that it signed.
    report: Mapped[bytes | None]


class Round(Table):
    __tablename__ = "rounds"

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    phase: Mapped[Phase] = mapped_column(default=Phase.OPEN)
    selected: Mapped[int]
    # Those selected who have neither sent an update nor passed.
    awaited: Mapped[int]
    receipts: Mapped[int] = mapped_column(default=0)
    # The unmasking answers still needed. It is set when the unmask requests go out.
    answers_awaited: Mapped[int | None]
    opened_at: Mapped[float]
    deadline_at: Mapped[float]
    # Until when a web server is known to have been there to take updates.
    served_at: Mapped[float] = mapped_column(default=time)
    # What outages have added to the deadline.
    lost_seconds: Mapped[float] = mapped_column(default=0.0)
    # The least that an accepted update will earn, for each item of the task's menu.
    assured: Mapped[list[int]] = mapped_column(default=list)
    # Seconds that each stage took, from the opening on.
    stages: Mapped[dict[str, float]] = mapped_column(default=dict)

    report: Mapped[str | None] = mapped_column(index=True)
    # Whether its settlement ends the task. Fixed with the report, so that a retry says the same.
    last: Mapped[bool] = mapped_column(default=False)

    settled_at: Mapped[float | None]
    model: Mapped[str | None] = mapped_column(index=True)
    void: Mapped[bool] = mapped_column(default=False)
    accepted: Mapped[int] = mapped_column(default=0)
    paid: Mapped[int] = mapped_column(BigInteger, default=0)
    score: Mapped[float | None]
    gas_used: Mapped[int] = mapped_column(BigInteger, default=0)
    transactions: Mapped[list[str]] = mapped_column(default=list)

    # Last, because SQLite walks through a large value to reach the columns after it.
    roster: Mapped[bytes] = mapped_column(deferred=True)


# Joins a task to its current round by key, so that no settled round is read.
IS_CURRENT_ROUND = (Round.task_id == Task.id) & (Round.number == Task.settled + 1)


class Assignment(Table):
    """A participant's part in a round that selected it."""

    __tablename__ = "seats"
    __table_args__ = (
        Index("ix_seats_history", "address", "task_id", "round"),
        Index("ix_seats_verdicts", "task_id", "reason", "round", "address"),
    )

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    round: Mapped[int] = mapped_column(primary_key=True)
    address: Mapped[str] = mapped_column(String(42), primary_key=True)
    # The score on which it was selected, in millionths.
    reputation: Mapped[int]
    passed: Mapped[bool] = mapped_column(default=False)
    receipt: Mapped[bytes | None]
    update: Mapped[str | None] = mapped_column(index=True)
    train_ms: Mapped[int] = mapped_column(BigInteger, default=0)
    upload_ms: Mapped[int] = mapped_column(BigInteger, default=0)
    reason: Mapped[Reason | None]
    pay: Mapped[int] = mapped_column(BigInteger, default=0)


IS_ASSIGNMENTS_MEMBER = (Member.task_id == Assignment.task_id) & (
    Member.address == Assignment.address
)


class MaskGroupMember(Table):
    """A participant in a mask group of its task's latest round."""

    __tablename__ = "masked_seats"

    task_id: Mapped[int] = mapped_column(ForeignKey("tasks.id"), primary_key=True)
    address: Mapped[str] = mapped_column(String(42), primary_key=True)
    round: Mapped[int]
    group: Mapped[int]
    key: Mapped[bytes]
    # Those that came with its upload, each readable by one other member.
    shares: Mapped[bytes | None]
    answer: Mapped[bytes | None]


class StoredObject(Table):
    """Something that this platform put on IPFS, or is about to."""

    __tablename__ = "objects"

    cid: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int] = mapped_column(BigInteger)
    # Whether it first came as a participant's update. Retention drops nothing else.
    is_update: Mapped[bool] = mapped_column(default=False)
    # Set from the moment of pinning until the database's own copy is dropped.
    pinned_at: Mapped[float | None] = mapped_column(index=True)


class ObjectCopy(Table):
    """An IPFS node may not sync its writes, so the database keeps a copy until it must have."""

    __tablename__ = "object_copies"

    cid: Mapped[str] = mapped_column(ForeignKey("objects.cid"), primary_key=True)
    content: Mapped[bytes]
