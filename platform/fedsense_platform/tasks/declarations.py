"""What members declared, as the database holds it."""

from sqlalchemy import select

from fedsense.errors import BadInputError, ForbiddenError
from fedsense.rules.selection import Location
from fedsense.task.declarations import open_locations
from fedsense.wire.declarations import SignedDeclaration
from fedsense.wire.encryption import SealingKey
from fedsense.wire.signatures import declaration_signer
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Member, Task

# Claiming a cell shows who else is in it, so one key must not be able to try them all.
MOST_CELLS = 4


def check_declaration(
    backend: Backend, task_id: int, address: str, signed: SignedDeclaration | None
) -> bytes | None:
    if signed is None:
        return None
    said, signature = signed.declaration, signed.signature
    signer = declaration_signer(
        backend.domain, task=task_id, digest=said.digest, signature=signature
    )
    if signer != address:
        raise BadInputError("the declaration is not signed by the key that joins")
    given = {field for field, value in said if value is not None} - {"serial"}
    if unasked := given - backend.methods(task_id).asks:
        raise BadInputError(f"task {task_id} does not ask for {', '.join(sorted(unasked))}")
    return signed.to_bytes()


def location_key(backend: Backend, task: Task) -> SealingKey | None:
    return backend.task_key(task) if "location" in backend.methods(task.id).asks else None


def redeclare(member: Member, declared: bytes | None, key: SealingKey | None) -> None:
    """Withdrawing a location is always allowed, and so is sealing the same one again.

    Joining with no declaration keeps the last. An audit would blame an older one on the platform.
    """
    if declared is None:
        return
    if member.declaration and _serial(declared) < _serial(member.declaration):
        raise BadInputError(
            f"task {member.task_id} holds newer terms from this key: check this machine's clock, "
            "and give your terms again"
        )

    def location(content: bytes | None) -> Location | None:
        if content is None or key is None:
            return None
        own = {member.address: SignedDeclaration.parse(content)}
        return open_locations(own, member.task_id, key).get(member.address)

    if (new := location(declared)) and new.cell and new != location(member.declaration):
        if (given := member.cells_given or 0) >= MOST_CELLS:
            raise ForbiddenError(
                f"task {member.task_id} takes {MOST_CELLS} locations from a member in all: go "
                "back to the one that it holds, or give none"
            )
        member.cells_given = given + 1
    member.declaration = declared


def _serial(declared: bytes) -> int:
    return SignedDeclaration.parse(declared).declaration.serial


def declarations_of(backend: Backend, task_id: int) -> dict[str, SignedDeclaration]:
    declared = select(Member.address, Member.declaration).filter_by(task_id=task_id)
    with backend.db.reading() as session:
        rows = session.execute(declared).all()
    return {who: SignedDeclaration.parse(content) for who, content in rows if content}
