"""Contributions, and their way from a participant to the coordinator and back out of the seal."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fedsense.codecs import pack_update, unpack_update
from fedsense.errors import BadInputError
from fedsense.round.methods import Methods
from fedsense.rules.aggregation import Term
from fedsense.rules.verdicts import Member, Reason
from fedsense.threads import parallel_map
from fedsense.upload_buffer import UploadBuffer
from fedsense.wire.encryption import SealingKey, seal, update_purpose
from fedsense.wire.messages import Submission
from fedsense.wire.update import Update

_HEAVY_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Contribution:
    """One update, or the reason why it could not be read, and the people it came from."""

    members: Sequence[Member]
    update: Update | Reason

    @property
    def name(self) -> str:
        return self.members[0].address

    def terms(self, weights: Mapping[str, int]) -> list[Term]:
        """What it adds to the round's sum, once accepted with these weights."""
        assert isinstance(self.update, Update)
        return [Term(self.update, weights)]


def seal_update(
    methods: Methods, update: Update, task_key: str, task: int, round_number: int, author: str
) -> bytes:
    plain = pack_update(methods.codec, update)
    return seal(plain, task_key, update_purpose(task, round_number, author))


def open_submission(
    methods: Methods, submission: Submission, sealed: bytes, key: SealingKey
) -> Contribution:
    members = [Member(address=submission.author, rows=submission.rows)]
    try:
        plain = key.open(
            sealed, update_purpose(submission.task, submission.round, submission.author)
        )
        update = unpack_update(methods.codec, plain, methods.blueprint.sizes)
    except BadInputError:
        return Contribution(members, Reason.UNREADABLE)
    signed = update.tree.root == submission.update_root
    return Contribution(members, update if signed else Reason.WRONG_ROOT)


def open_submissions(
    methods: Methods,
    submissions: Sequence[Submission],
    read: Callable[[str], bytes],
    key: SealingKey,
) -> list[Contribution]:
    """In bounded memory, however many there are. `read` gives the content of a CID."""
    buffer = UploadBuffer()

    def opened(submission: Submission) -> Contribution:
        whole = open_submission(methods, submission, read(submission.update), key)
        if isinstance(whole.update, Reason):
            return whole
        return Contribution(whole.members, buffer.hold(whole.update))

    return parallel_map(opened, submissions, worthwhile=methods.upload_bytes > _HEAVY_BYTES)
