"""Open: from encrypted uploads to contributions. Upload protocols are a seam."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import ClassVar, Protocol

from fedsense.codecs import CODECS, pack_update, packed_size, unpack_update
from fedsense.errors import BadInputError
from fedsense.round.contribution import Contribution
from fedsense.round.filter import Filter
from fedsense.round.report import Report, Uploads
from fedsense.round.state import PublicState
from fedsense.rules.verdicts import MeasuredUpdate, Member, Reason
from fedsense.spec.published import TaskDefinition
from fedsense.threads import parallel_map
from fedsense.upload_buffer import UploadBuffer
from fedsense.wire.encryption import SEAL_BYTES, SealingKey, seal, update_purpose
from fedsense.wire.messages import Domain, Submission
from fedsense.wire.update import Update

# Gives the content of a CID.
Reader = Callable[[str], bytes]

_WORTH_A_THREAD_BYTES = 1 << 20


class UploadProtocol(Protocol):
    """How updates travel from participants to the round. `PlainUploads` is the default."""

    # Picks the participant's side of the protocol.
    name: ClassVar[str]
    title: ClassVar[str]
    encrypted: ClassVar[bool]
    # Whether participants upload to the platform itself.
    direct: ClassVar[bool]
    # Whether the coordinator can open each signed update by itself, as a challenge would ask.
    opens_each_update: ClassVar[bool]

    @property
    def upload_bytes(self) -> int:
        """The size of every participant's upload."""
        ...

    @property
    def min_selected(self) -> int:
        """How many a round must select, to have a chance of counting."""
        ...

    def wrap(self, inner: Filter) -> Filter:
        """The filter, as it must be for this protocol's contributions."""
        ...

    def objects(self, uploads: Uploads) -> list[str]:
        """The CIDs that `open` reads, and that the platform puts on IPFS."""
        ...

    def open(self, uploads: Uploads, read: Reader, key: SealingKey) -> list[Contribution]: ...

    def simulate(
        self, round_number: int, selected: Sequence[str], updates: Sequence[Contribution]
    ) -> list[Contribution]:
        """What `open` would give, had these been uploaded."""
        ...

    # The rest is for a public audit, which has no key.

    def members(self, uploads: Uploads) -> list[tuple[Member, ...]]:
        """Who stands behind each contribution."""
        ...

    def faults(self, report: Report, domain: Domain) -> Iterator[str]:
        """What is wrong with how the uploads were gathered."""
        ...

    def public_measurements(
        self, uploads: Uploads, read: Reader, public_state: PublicState
    ) -> Sequence[MeasuredUpdate]:
        """Those of uploads that are not encrypted."""
        ...


class PlainUploads:
    """Each participant encrypts its own update to the task's key, and sends it to the platform."""

    name: ClassVar[str] = "plain"
    title: ClassVar[str] = "plain uploads"
    encrypted: ClassVar[bool] = True
    direct: ClassVar[bool] = True
    opens_each_update: ClassVar[bool] = True

    def __init__(self, definition: TaskDefinition) -> None:
        self.definition, self._codec = definition, definition.method(CODECS)

    @cached_property
    def upload_bytes(self) -> int:
        return packed_size(self._codec, self.definition.sizes) + SEAL_BYTES

    @property
    def min_selected(self) -> int:
        return self.definition.settings.min_updates

    def wrap(self, inner: Filter) -> Filter:
        return inner

    def objects(self, uploads: Uploads) -> list[str]:
        return [each.update for each in uploads.submissions]

    def seal(
        self, update: Update, task_key: str, task: int, round_number: int, author: str
    ) -> bytes:
        plain = pack_update(self._codec, update)
        return seal(plain, task_key, update_purpose(task, round_number, author))

    def open(self, uploads: Uploads, read: Reader, key: SealingKey) -> list[Contribution]:
        return self.open_each(uploads.submissions, read, key)

    def open_each(
        self, submissions: Sequence[Submission], read: Reader, key: SealingKey
    ) -> list[Contribution]:
        """In bounded memory, however many there are."""
        buffer = UploadBuffer()

        def opened(submission: Submission) -> Contribution:
            whole = self.open_one(submission, read(submission.update), key)
            if isinstance(whole.update, Reason):
                return whole
            return Contribution(whole.members, buffer.hold(whole.update))

        is_large = self.upload_bytes > _WORTH_A_THREAD_BYTES
        return parallel_map(opened, submissions, worthwhile=is_large)

    def open_one(self, submission: Submission, sealed: bytes, key: SealingKey) -> Contribution:
        members = [Member(address=submission.author, rows=submission.rows)]
        purpose = update_purpose(submission.task, submission.round, submission.author)
        try:
            update = unpack_update(self._codec, key.open(sealed, purpose), self.definition.sizes)
        except BadInputError:
            return Contribution(members, Reason.UNREADABLE)
        is_signed = update.tree.root == submission.update_root
        return Contribution(members, update if is_signed else Reason.WRONG_ROOT)

    def simulate(
        self, round_number: int, selected: Sequence[str], updates: Sequence[Contribution]
    ) -> list[Contribution]:
        return list(updates)

    def members(self, uploads: Uploads) -> list[tuple[Member, ...]]:
        return [(Member(address=each.author, rows=each.rows),) for each in uploads.submissions]

    def faults(self, report: Report, domain: Domain) -> Iterator[str]:
        # Every report has these two fields, and only their own protocols may fill them.
        if report.groups or report.edges:
            yield "the report has masked groups or edges, and the task has none"

    def public_measurements(
        self, uploads: Uploads, read: Reader, public_state: PublicState
    ) -> Sequence[MeasuredUpdate]:
        return ()
