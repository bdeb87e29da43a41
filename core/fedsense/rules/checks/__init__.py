"""Checks. A filter is a list of them; each sees only what those before it let through."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar, runtime_checkable

from numpy.typing import NDArray

from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.model import Floats
from fedsense.wire.tensors import Tensors

# What one method remembers in public between rounds, often an integer for each participant.
MethodState = dict[str, int]
Figures = dict[str, NDArray[Any]]
Value = TypeVar("Value")

SUBSET = "subset"


class Finding(NamedTuple):
    refusal: Reason | None = None
    # False where a refusal may be nobody's fault.
    blame: bool = True
    # Millionths. `scale` shrinks the update; `trust` shrinks its share, and others take that up.
    scale: int = ONE
    trust: int = ONE
    # The members of a masked group who are to blame.
    culprits: tuple[str, ...] = ()
    # False for an update that is paid, and has no weight in the model.
    counts: bool = True


class Check(Protocol):
    """It may also declare `needs`, list in `error_rates` those of its figures that come from
    `Kind.error`, and be `optional` if a task that allows no checks may run without it.

    A task that rules out one of its `left_out_without` runs without it, and is told so by the
    check's `title`. One with a `section` reads that part of each update.
    """

    name: ClassVar[str]
    needs_reference: ClassVar[bool]

    def measure(self, context: RoundContext) -> Figures:
        """Named arrays with a figure for each update: integers if exact, otherwise floats."""
        ...

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        """A finding for each update, in integers alone. May change its state."""
        ...


@runtime_checkable
class Guard(Protocol):
    """A check that judges by the models that subsets of the accepted updates would give.

    Each of those updates gets the figure `SUBSET`, the first that holds it, and that one's figures.
    """

    def subsets(self, accepted: Sequence[MeasuredUpdate]) -> list[list[str]]:
        """The names that each subset adds to the one before."""
        ...

    def measure_subset(self, context: RoundContext, model: Floats) -> dict[str, float]: ...


@runtime_checkable
class Remembering(Protocol):
    """A check that needs to know, in later rounds, what the model took in this one."""

    def remember(self, private_state: Tensors, shares: Mapping[str, int]) -> None:
        """`shares` are the millionths of each accepted update that were added to the weights."""
        ...


def error_rates(checks: Iterable[Check]) -> set[str]:
    """The figures that move in steps of one example, which an audit must allow for."""
    return {figure for check in checks for figure in getattr(check, "error_rates", ())}


def personal_key(topic: str, address: str) -> str:
    """Where a check remembers something of one person, if not under the bare address."""
    return f"{topic}/{address}"


def without_people(state: Mapping[str, Value], addresses: Iterable[str]) -> dict[str, Value]:
    """A method's state or the private state, less what checks remember of these people."""
    people = set(addresses)
    return {key: value for key, value in state.items() if people.isdisjoint(key.split("/"))}
