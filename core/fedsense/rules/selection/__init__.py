"""Selectors: who, of those online, is asked for an update."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from fedsense.rules.checks import MethodState
from fedsense.rules.participation import Participation
from fedsense.rules.reputation import Standing
from fedsense.spec.family import Family
from fedsense.spec.settings import TaskSettings

# Where the public state keeps, as `round`, the last round that was not void.
COUNTED = "counted"


class Location(NamedTuple):
    """What a participant sealed: an H3 index, or 0 for none, and a salt for secret draws."""

    cell: int
    salt: bytes


@dataclass(frozen=True)
class SelectionContext:
    """A round that is about to open."""

    settings: TaskSettings
    number: int
    # The selector's own, or fewer if the payout rule cannot pay so many.
    places: int
    standings: Mapping[str, Standing]
    # For each candidate, drawn anew each round. Sort by them for a random order that replays.
    random_keys: Mapping[str, bytes]
    # In millionths, how reliably each participant has delivered.
    links: Mapping[str, int]
    public_state: Mapping[str, MethodState]
    # What `Selector.mark` made public of each candidate's location.
    marks: Mapping[str, int]

    @property
    def after_void(self) -> bool:
        """A void round changes no state, so asking the same people could void every round."""
        return self.public_state.get(COUNTED, {}).get("round", 0) < self.number - 1


class Selector(Protocol):
    """`ByReputation` has a default for all of this."""

    # The fields of a participant's declaration that it uses.
    asks: ClassVar[frozenset[str]]
    # What a person must know of its effect on pay before joining.
    pay_notices: ClassVar[tuple[str, ...]]

    @property
    def places(self) -> int:
        """The most updates that a round takes. It closes once it has so many."""
        ...

    @property
    def has_spares(self) -> bool:
        """Whether it may ask more people than there are places."""
        ...

    def disclosures(self) -> list[str]:
        """What it learns and publishes of a person, in the words that they read before joining."""
        ...

    def cell_of(self, place: str) -> int:
        """If it asks for a `location`, the cell for what was typed. Raises `ValueError`."""
        ...

    def mark(self, context: SelectionContext, locations: Mapping[str, Location]) -> dict[str, int]:
        """The little that is made public of sealed locations. It takes the task's key to check."""
        ...

    def select(self, context: SelectionContext) -> list[str]:
        """With fewer than `min_updates` the round would be void."""
        ...

    def remember(
        self,
        settings: TaskSettings,
        places: int,
        selected: Sequence[str],
        participation: Participation,
        public_state: dict[str, MethodState],
    ) -> None:
        """Called for each round that counts, to change the selector's own state."""
        ...

    def most_bonuses(self, reward: int) -> int:
        """What `bonuses` may take of a round's reward."""
        ...

    def bonuses(
        self, reward: int, payees: Sequence[str], participation: Participation
    ) -> list[int]:
        """The selector's own pay, such as for a place that it wants covered."""
        ...


SELECTORS = Family[Selector](
    "selection",
    {
        "reputation": "fedsense.rules.selection.by_reputation:ByReputation",
        "fedcs": "fedsense.rules.selection.fedcs:FedCS",
        "coverage": "fedsense.rules.selection.coverage:Coverage",
    },
)
