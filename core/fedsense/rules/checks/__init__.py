"""Checks. A filter is a list of them; each sees only what those before it let through."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from numpy.typing import NDArray

from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import MeasuredUpdate, Reason

# What one method remembers in public between rounds: an integer for each participant.
Tally = dict[str, int]
Figures = dict[str, NDArray[Any]]


class Finding(NamedTuple):
    refusal: Reason | None = None
    # False where a refusal may be nobody's fault.
    blame: bool = True
    # Millionths. `scale` shrinks the update; `trust` shrinks its share, and others take that up.
    scale: int = ONE
    trust: int = ONE
    # Of several members, those to blame.
    culprits: tuple[str, ...] = ()


class Check(Protocol):
    name: ClassVar[str]
    needs_reference: ClassVar[bool]

    def measure(self, context: RoundContext) -> Figures:
        """Named arrays with a figure for each update: integers if exact, otherwise floats."""
        ...

    def judge(self, cases: Sequence[MeasuredUpdate], tally: Tally) -> list[Finding]:
        """A finding for each case, in integers alone. May change the tally."""
        ...
