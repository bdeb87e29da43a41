"""The requests and answers of a platform's JSON API, shared by its server and its client."""

from enum import StrEnum
from typing import Annotated, Any, Self
from unicodedata import category

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from fedsense.limits import LIMITS
from fedsense.rules.verdicts import Reason
from fedsense.spec.durations import Seconds
from fedsense.spec.settings import MOST_ROUNDS
from fedsense.wire.declarations import SignedDeclaration
from fedsense.wire.messages import Domain, Receipt, Signature, Uint32
from fedsense.wire.records import Address, Cid, Digest, Record

PREFIX = "/api/v1"
# An upload's body is the sealed update, so its signed statement travels in this header.
SUBMISSION_HEADER = "Fedsense-Submission"
RECEIPT_HEADER = "Fedsense-Receipt"
# A model of up to this size may come with the round's status, which spares a request.
SMALL_MODEL_BYTES = 1 << 20
LONGEST_POLL_SECONDS = 20
# How long an agent waits, at most, before it tries an unreachable platform again.
LONGEST_RETRY_SECONDS = 5

Count = Annotated[int, Field(ge=0, lt=2**31)]


class Answer(Record):
    """A newer platform may say more than a client knows about."""

    model_config = ConfigDict(extra="ignore")


class TaskStatus(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    STALLED = "stalled"
    PAUSED = "paused"
    STOPPING = "stopping"
    STOPPED = "stopped"
    FINISHED = "finished"
    HALTED = "halted"

    @property
    def is_over(self) -> bool:
        return self in (TaskStatus.STOPPED, TaskStatus.FINISHED, TaskStatus.HALTED)


class Failure(Answer):
    error: str


class PlatformInfo(Answer):
    version: str
    domain: Domain
    coordinator: Address


class Contract(Answer):
    # In mixed case, as web3.py insists.
    address: str
    abi: list[dict[str, Any]]


class Contracts(Answer):
    chain_id: int
    rpc_url: str
    ledger: Contract
    token: Contract


class TaskInfo(Answer):
    id: int
    name: str
    description: str
    status: TaskStatus
    # Why the task is not moving, if it is not.
    note: str
    operator: Address
    spec: Cid
    model: Cid
    open: bool
    reward_per_round: int
    rounds: int
    # Rounds that counted, and rounds settled, which includes void ones.
    completed: int
    settled: int


class TaskList(Answer):
    tasks: list[TaskInfo]


class RoundInfo(Answer):
    number: int
    void: bool
    selected: int
    updates: int
    accepted: int
    paid: int
    # On the operator's reference data.
    score: float | None
    report: Cid
    model: Cid
    settled_at: float
    # From opening to settling, and where that time went.
    seconds: float
    stages: dict[str, float]
    gas_used: int
    transactions: list[str]


class RoundList(Answer):
    rounds: list[RoundInfo]


class AssignmentInfo(Answer):
    """One participant's settled round. Without a reason, no update came."""

    round: int
    reason: Reason | None
    pay: int


class AssignmentList(Answer):
    seats: list[AssignmentInfo]


def _one_line(label: str) -> str:
    if any(category(each) in ("Cc", "Cs") for each in label):
        raise ValueError("a label is one line of text, without tabs")
    return label.strip()


Label = Annotated[str, Field(max_length=100), AfterValidator(_one_line)]


def labels_in(text: str) -> list[str]:
    """One for each line that is not blank. A spreadsheet's pasted row has tabs between cells."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


class InvitationTerms(Record):
    """`expires_in` is in seconds, or a length of time such as "14d", or "never"."""

    # For the operator's own use. It is never published.
    label: Label = ""
    # How many keys it admits.
    uses: Annotated[int, Field(ge=1, lt=10**9)] = 1
    expires_in: Seconds | None = 30 * 86400

    @field_validator("expires_in", mode="before")
    @classmethod
    def _never(cls, given: object) -> object:
        return None if given == "never" else given

    @field_validator("expires_in")
    @classmethod
    def _not_at_once(cls, seconds: float | None) -> float | None:
        if seconds == 0:
            raise ValueError('it would expire at once. For no expiry, give "never"')
        return seconds


class InvitationBatch(InvitationTerms):
    """Either `count` links, numbered after `label`, or one for each of `labels`."""

    count: Annotated[int, Field(ge=1)] | None = None
    labels: Annotated[list[Label], Field(min_length=1)] | None = None
    # Whether to answer with these files too.
    csv: bool = False
    qr: bool = False

    @model_validator(mode="after")
    def _is_one_batch(self) -> Self:
        if self.labels and (self.count or self.label):
            raise ValueError("give either a list of labels, or a count and a label")
        if (count := self.count or len(self.labels or ())) > LIMITS.participants:
            raise ValueError(
                f"{count:,} links at once are past the limit on participants, "
                f"{LIMITS.participants:,} (FEDSENSE_MAX_PARTICIPANTS)"
            )
        return self

    @property
    def each_label(self) -> list[str]:
        if self.count is None:
            return self.labels or [self.label]
        return [self.label and f"{self.label} {at + 1}" for at in range(self.count)]


class InvitationState(StrEnum):
    VALID = "valid"
    USED = "used"
    EXPIRED = "expired"
    REVOKED = "revoked"


class InvitationInfo(Answer):
    id: int
    label: str
    # None for a link of 0.1.0, which admits any number of keys.
    uses: int | None
    used: int
    expires_at: float | None
    state: InvitationState


class Invitation(InvitationInfo):
    url: str


class InvitationList(Answer):
    invitations: list[InvitationInfo]


class NewInvitations(Answer):
    invitations: list[Invitation]
    csv: str | None
    # A page of HTML, to print.
    qr: str | None


class MemberInfo(Answer):
    address: Address
    # None for one who joined an open task without, or whose invitation a restore forgot.
    invitation: int | None
    label: str | None
    joined_at: float
    removed_at: float | None


class MemberList(Answer):
    members: list[MemberInfo]


class Removed(Answer):
    removed: list[Address]


class RemovalInfo(Answer):
    address: Address
    # The round whose report lists it, or will.
    round: int
    # Whether a later invitation has made it a member again.
    readmitted: bool


class RemovalList(Answer):
    removals: list[RemovalInfo]


class InvitationCheck(Record):
    invitation: Annotated[str, Field(max_length=200)] | None = None


class Admission(Answer):
    # Why a key that has never joined would be refused, if it would.
    refusal: str | None


class JoinRequest(Record):
    """Opens a session, whose token hashes (SHA-256) to `session_hash`, for the key that signed."""

    session_hash: Digest
    signature: Signature
    invitation: Annotated[str, Field(max_length=200)] | None = None
    # A task whose rules ask for one selects only those who gave it.
    declaration: SignedDeclaration | None = None
    # Shows a platform that was restored, and has forgotten this key, that it was a member.
    receipt: Receipt | None = None
    # Only if a restore forgot the last session, and not if another agent has taken its place.
    resumes: bool = False


class AfterQuery(Record):
    after: Count = 0


class RoundStatusQuery(Record):
    """The answer waits until a later round has opened or settled than these."""

    opened: Count = 0
    settled: Count = 0
    wait: Annotated[float, Field(ge=0, le=LONGEST_POLL_SECONDS)] = LONGEST_POLL_SECONDS


class RoundStatus(Answer):
    status: TaskStatus
    opened: int
    settled: int
    # Whether round `opened` is open, and has selected this participant.
    asked: bool
    model: Cid
    model_root: Digest
    # Counted by the platform, so that a participant's clock is of no account.
    seconds_left: float
    # The least that an accepted update will earn: one amount, or one for each item of a menu.
    assured: tuple[int, ...] = ()
    # Whether the platform was restored, and asks for any receipt of round `settled + 1`.
    recall: bool = False


class TopUp(Record):
    rounds: Annotated[int, Field(ge=1, le=MOST_ROUNDS)]


class Claimed(Answer):
    amount: int


class Grant(Record):
    """Names an auditor. With `deposit`, it is also given the tokens that one challenge takes."""

    auditor: Annotated[str, Field(max_length=200)]
    deposit: bool = False


class Granted(Answer):
    auditor: Address
    transaction: str


class AuditorList(Answer):
    auditors: list[Address]


class SumChallenge(Record):
    """A named auditor's challenge, and its permit for the ledger to take the deposit."""

    task: Uint32
    round: Uint32
    chunk: Uint32
    auditor: Address
    signature: Signature
    permit: Signature


class DisputeStage(StrEnum):
    # The coordinator still has time.
    WAITING = "waiting"
    # A fault is proven, and compensation is still to come.
    PROVEN = "proven"
    # What was won is among the earnings that can be claimed.
    CREDITED = "credited"
    DISMISSED = "dismissed"


class Dispute(Answer):
    task: int
    round: int
    stage: DisputeStage
    message: str
    # When to ask again for the next step, in seconds since 1970 by the chain's clock.
    due_at: int | None = None
