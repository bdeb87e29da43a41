"""Who may take part in a task: invitations, joining and leaving."""

from collections.abc import Collection

from sqlalchemy import bindparam, select, update

from fedsense.api import JoinRequest
from fedsense.errors import BadInputError, ForbiddenError, NotFoundError, TooLateError
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import join_signer, receipt_signer
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import new_token, token_hash
from fedsense_platform.db.tables import Invitation, Member
from fedsense_platform.tasks.declarations import check_declaration, location_key, redeclare

# Every request of an agent runs this, so it is built once.
_IN_SESSION = select(Member.address).filter_by(
    task_id=bindparam("task"), session_hash=bindparam("session")
)


def platform_url(backend: Backend) -> str:
    return _link(backend, "", None)


def join_url(backend: Backend, task_id: int, invitation: str | None = None) -> str:
    return _link(backend, f"/join/{task_id}", invitation)


def _link(backend: Backend, path: str, invitation: str | None) -> str:
    private = {"invite": invitation, "pin": backend.settings.tls_fingerprint}
    fragment = "&".join(f"{key}={value}" for key, value in private.items() if value)
    return f"{backend.settings.url}{path}#{fragment}".removesuffix("#")


def invite(backend: Backend, task_id: int) -> tuple[int, str]:
    """A new invitation's id, and its link, which admits anyone who has it until it is revoked."""
    token = new_token()
    invitation = Invitation(task_id=task_id, token_hash=token_hash(token))
    with backend.db.writing() as session:
        session.add(invitation)
    return invitation.id, join_url(backend, task_id, token)


def revoke(backend: Backend, task_id: int, invitation_id: int) -> None:
    """The link admits nobody else. Those it has admitted stay."""
    named = update(Invitation).filter_by(task_id=task_id, id=invitation_id)
    with backend.db.writing() as session:
        if session.scalar(named.values(revoked=True).returning(Invitation.id)) is None:
            raise NotFoundError(f"task {task_id} has no invitation {invitation_id}")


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
        member = session.get(Member, (task_id, address), with_for_update=True)
        is_forgotten = member.is_from_backup if member else task.was_restored
        if request.resumes and not is_forgotten:
            raise _session_ended(task_id)
        if member is None:
            given = token_hash(request.invitation or "")
            valid = select(Invitation.id).filter_by(
                task_id=task_id, token_hash=given, revoked=False
            )
            invitation_id = session.scalar(valid)
            if invitation_id is None and not (is_open or was_a_member):
                raise ForbiddenError(
                    f"task {task_id} is by invitation, and this link has none that is valid: "
                    "ask its operator for one"
                )
            member = Member(task_id=task_id, address=address, invitation_id=invitation_id)
            session.add(member)
        member.session_hash = request.session_hash
        member.is_unresponsive = member.is_from_backup = False
        redeclare(member, declared, key)


def is_own_receipt(backend: Backend, receipt: Receipt, task_id: int, address: str) -> bool:
    """Whether this platform gave it to that participant, in that task."""
    is_theirs = (receipt.submission.task, receipt.submission.author) == (task_id, address)
    return is_theirs and receipt_signer(backend.domain, receipt) == backend.coordinator.address


def note_responsive(backend: Backend, task_id: int, people: Collection[str]) -> None:
    """They have sent an update, in time or not, so rounds wait for them again."""
    theirs = update(Member).filter_by(task_id=task_id).where(Member.address.in_(people))
    with backend.db.writing() as session:
        session.execute(theirs.values(is_unresponsive=False))


def member_with_token(backend: Backend, task_id: int, token: str) -> str:
    with backend.db.engine.connect() as connection:
        address = connection.scalar(_IN_SESSION, {"task": task_id, "session": token_hash(token)})
    if address is None:
        raise _session_ended(task_id)
    return address


def _session_ended(task_id: int) -> ForbiddenError:
    return ForbiddenError(f"this session of task {task_id} has ended: join again")


def leave(backend: Backend, task_id: int, address: str) -> None:
    with backend.db.writing() as session:
        session.execute(
            update(Member).filter_by(task_id=task_id, address=address).values(session_hash=None)
        )
    backend.signals.mark_offline(task_id, [address])
