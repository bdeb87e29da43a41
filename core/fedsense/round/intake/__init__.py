"""How a round's uploads become contributions. Worker, auditor and simulator all go through this."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from fedsense.privacy.groups import Group
from fedsense.round.edge_reports import EdgeReport
from fedsense.rules.checks import Finding, Tally
from fedsense.rules.verdicts import MeasuredUpdate, Member
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain, Submission
from fedsense.wire.tensors import Tensors

if TYPE_CHECKING:
    from fedsense.round.contribution import Contribution
    from fedsense.round.report import Report

# Gives the content of a CID.
Reader = Callable[[str], bytes]
# Runs the task's checks: a finding for each case, by name. It changes the tallies.
Finder = Callable[[Sequence[MeasuredUpdate], dict[str, Tally]], dict[str, Finding]]
# Shares the model's step among some accepted cases: for each by name, a weight for each section.
Weigher = Callable[[Sequence[MeasuredUpdate]], dict[str, dict[str, int]]]


class Uploads(NamedTuple):
    """All that came in for a round, as its report has it."""

    task: int
    round: int
    submissions: Sequence[Submission]
    groups: Sequence[Group] = ()
    edges: Sequence[EdgeReport] = ()


class Intake(Protocol):
    """Members extend `Singly`, and override only what they do differently."""

    # Whether the coordinator can open each signed update by itself, as the contract would ask.
    opens_singly: ClassVar[bool]
    # Whether participants upload to the platform itself.
    takes_uploads: ClassVar[bool]

    @property
    def upload_bytes(self) -> int:
        """The size of every participant's upload."""
        ...

    @property
    def fewest(self) -> int:
        """How many a round must select, to have a chance of counting."""
        ...

    def vet(self) -> None:
        """Raises `BadInputError`, with the reason, if the task's other methods cannot work so."""
        ...

    def parties(self, uploads: Uploads) -> list[tuple[Member, ...]]:
        """The members of each contribution. It takes no key."""
        ...

    def faults(self, report: "Report", domain: Domain) -> Iterator[str]:
        """What anyone can see to be wrong with how the uploads were gathered."""
        ...

    def objects(self, uploads: Uploads) -> list[str]:
        """The CIDs that `open` reads, and that the platform puts on IPFS."""
        ...

    def open(self, uploads: Uploads, read: Reader, key: SealingKey) -> list["Contribution"]: ...

    def pool(
        self, round_number: int, selected: Sequence[str], singles: Sequence["Contribution"]
    ) -> list["Contribution"]:
        """What `open` would give had these been uploaded. For a simulation, which sends nothing."""
        ...

    def findings(
        self, cases: Sequence[MeasuredUpdate], tallies: dict[str, Tally], find: Finder
    ) -> dict[str, Finding]: ...

    def weights(
        self, accepted: Sequence[MeasuredUpdate], weigh: Weigher
    ) -> dict[str, dict[str, int]]: ...

    def remembered(self, histories: Tensors) -> Tensors:
        """What the next round may use of all that the checks noted in private."""
        ...
