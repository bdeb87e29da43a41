"""Who takes part in a task: joining, sessions and leaving."""

from collections.abc import Collection

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from fedsense.api import InvitationState, JoinRequest
from fedsense.errors import BadInputError, ForbiddenError, RemovedError, TooLateError
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import join_signer, receipt_signer
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import token_hash
from fedsense_platform.db.tables import Invitation, Member, Removal
from fedsense_platform.tasks.declarations import check_declaration, location_key, redeclare
from fedsense_platform.tasks.invitations import locked_invitation, refusal

# Every request of an agent runs this, so it is built once.
_IN_SESSION = select(Member.address, Member.removed_at).filter_by(
    task_id=bindparam("task"), session_hash=bindparam("session")
)


def join(backend: Backend, task_id: int, request: JoinRequest) -> None:
    if (task := backend.task(task_id)).status.is_over:
        raise TooLateError(f"task {task_id} is over")
    address = join_signer(
        backend.domain, task=task_id, session_hash=request.session_hash, signature=request.signature
    )
    if address is None:
        raise BadInputError("the request to join has no valid signature")
    declared = check_declaration(backend, task_id, address, request.declaration)
    is_open, key = backend.spec(task_id).settings.open, location_key(backend, task)
    was_a_member = (
        task.was_restored
        and request.receipt is not None
        and is_own_receipt(backend, request.receipt, task_id, address)
    )
    with backend.db.writing() as session:
        # Before the member is read, so that a key which races itself uses the link only once.
        invitation = locked_invitation(session, task_id, request.invitation)
        member = session.get(Member, (task_id, address), with_for_update=True)
        if member and member.removed_at is not None:
            _readmit(member, member.removed_at, invitation)
        is_forgotten = member.is_from_backup if member else task.was_restored
        if request.resumes and not is_forgotten:
            raise _session_ended(task_id)
        if member is None:
            refused = refusal(task_id, invitation)
            if refused and not (is_open or was_a_member):
                raise ForbiddenError(f"{refused}: ask the task's operator for a link of your own")
            session.add(member := Member(task_id=task_id, address=address))
            if invitation and (was_a_member or not refused):
                _use(invitation, member)
        elif invitation and member.is_from_backup and member.invitation_id is None:
            # It was found on the chain, which does not say by which link it came.
            _use(invitation, member)
        member.session_hash = request.session_hash
        member.is_unresponsive = member.is_from_backup = False
        redeclare(member, declared, key)


def _readmit(member: Member, removed_at: float, invitation: Invitation | None) -> None:
    """Only by a link that was made after the removal, so that no spare one undoes it."""
    if not (
        invitation
        and invitation.id != member.invitation_id
        and invitation.created_at > removed_at
        and invitation.state == InvitationState.VALID
    ):
        raise RemovedError.of_task(member.task_id)
    member.removed_at = None
    _use(invitation, member)


def _use(invitation: Invitation, member: Member) -> None:
    member.invitation_id = invitation.id
    invitation.used += 1


def removed_members(session: Session, task_id: int) -> set[str]:
    removed = select(Member.address).filter_by(task_id=task_id)
    return set(session.scalars(removed.where(Member.removed_at.is_not(None))))


def removed_in(session: Session, task_id: int, number: int) -> list[str]:
    """Those whom the round's report lists."""
    return sorted(session.scalars(select(Removal.address).filter_by(task_id=task_id, round=number)))


def is_own_receipt(backend: Backend, receipt: Receipt, task_id: int, address: str) -> bool:
    """Whether this platform gave it to that participant, in that task."""
    is_theirs = (receipt.submission.task, receipt.submission.author) == (task_id, address)
    return is_theirs and receipt_signer(backend.domain, receipt) == backend.coordinator.address


def note_responsive(backend: Backend, task_id: int, people: Collection[str]) -> None:
    """They have sent an update, in time or not, so rounds wait for them again."""
    theirs = update(Member).filter_by(task_id=task_id).where(Member.address.in_(people))
    with backend.db.writing() as session:
        session.execute(theirs.values(is_unresponsive=False))


def member_with_token(
    backend: Backend, task_id: int, token: str, *, even_if_removed: bool = False
) -> str:
    """A removed member keeps its session, so that its agent can be told why it is refused."""
    asked = {"task": task_id, "session": token_hash(token)}
    with backend.db.engine.connect() as connection:
        member = connection.execute(_IN_SESSION, asked).first()
    if member is None:
        raise _session_ended(task_id)
    if member.removed_at is not None and not even_if_removed:
        raise RemovedError.of_task(task_id)
    return str(member.address)


def _session_ended(task_id: int) -> ForbiddenError:
    return ForbiddenError(f"this session of task {task_id} has ended: join again")


def leave(backend: Backend, task_id: int, address: str) -> None:
    with backend.db.writing() as session:
        session.execute(
            update(Member).filter_by(task_id=task_id, address=address).values(session_hash=None)
        )
    backend.signals.mark_offline(task_id, [address])
