"""What one task's updates have cost in privacy."""

from collections import Counter
from typing import Literal, NamedTuple, Self

from fedsense.privacy.local import MOST_STEPS, Plan, steps_per_reading
from fedsense.privacy.modes import epsilon_after
from fedsense.spec.data import ReadOptions
from fedsense.spec.privacy import LARGEST_DELTA, LARGEST_EPSILON
from fedsense.spec.settings import TaskSettings
from fedsense.wire.records import Record

# Where the count that set a task's noise is lost, it is priced at the worst of these.
_POSSIBLE_ROWS = (100, 1000, 10_000, 100_000)


class Spending(Record):
    name: str
    mode: Literal["none", "local", "central"]
    # As published. Local privacy draws this once, and the task's noise follows from it.
    rows: int = 0
    updates: int = 0
    # The round of each update that is accounted for. One that was sent again is here twice.
    rounds: tuple[int, ...] = ()
    # For whatever unit the task's operator chose, and for a single reading.
    epsilon: float = 0.0
    reading_epsilon: float = 0.0
    delta: float = 0.0
    # The most steps that a reading has counted in, by its owner's reading options.
    reach: int = 1

    @classmethod
    def nothing(cls, settings: TaskSettings) -> Self:
        return cls(name=settings.name, mode=settings.privacy.mode)

    @property
    def is_private(self) -> bool:
        # The budget's file keeps only the mode's name, and is read without the task's spec.
        return self.mode != "none"

    @property
    def has_reading_epsilon(self) -> bool:
        # Only local privacy protects a smaller unit than all of a participant's readings.
        return self.mode == "local" and self.updates > 0

    def is_behind(self, other: "Spending") -> bool:
        return len(self.rounds) < len(other.rounds)

    def listing(self, *rounds: int) -> Self:
        return self.model_copy(update={"rounds": (*self.rounds, *rounds)})


class Sent(NamedTuple):
    """What the chain and the receipts show of one key's updates to a task."""

    rounds: Counter[int]
    rows: int | None
    # An open round, of which nothing is known.
    doubtful: int | None


def priced(spent: Spending, settings: TaskSettings, options: ReadOptions, updates: int) -> Spending:
    """The account once that many different updates have left. No figure ever falls."""
    reach = max(spent.reach, steps_per_reading(settings.data, options))
    spent = spent.model_copy(update={"updates": updates, "delta": settings.privacy.delta})
    epsilons, readings = [spent.epsilon], [spent.reading_epsilon]
    for rows in [spent.rows] if spent.rows else _possible_rows(settings):
        epsilons.append(epsilon_after(settings, rows, updates) or 0.0)
        if spent.has_reading_epsilon:
            readings.append(Plan(settings, rows).readings_epsilon(updates, reach))
        else:
            readings.append(epsilons[-1])
    costs = {"epsilon": max(epsilons), "reading_epsilon": max(readings), "reach": reach}
    return spent.model_copy(update=costs)


def caught_up(
    spent: Spending, settings: TaskSettings, options: ReadOptions, sent: Sent
) -> Spending:
    """With every update that was sent and is not accounted for, each taken to be a new one."""
    missing = list((sent.rounds - Counter(spent.rounds)).elements())
    # An account in the first format lists no rounds for the updates that it has paid for.
    unlisted = max(spent.updates - len(spent.rounds), 0)
    if len(missing) <= unlisted:
        # Those that nothing shows are put in round 0, so that they stand in for no later one.
        return spent.listing(*missing, *[0] * (unlisted - len(missing)))
    if sent.doubtful is not None and sent.doubtful not in sent.rounds:
        missing.append(sent.doubtful)
    spent = spent.model_copy(update={"rows": spent.rows or sent.rows or 0})
    updates = spent.updates + len(missing) - unlisted
    if not spent.rows:
        # Another count would set other noise, which the task's epsilon does not cover.
        updates = max(updates, settings.rounds)
    return priced(spent.listing(*missing), settings, options, updates)


def lost_terms(task: int) -> Spending:
    """The most that any task may state."""
    return Spending(
        name=f"task {task}, whose terms are lost",
        mode="local",
        updates=1,
        epsilon=LARGEST_EPSILON,
        reading_epsilon=LARGEST_EPSILON,
        delta=LARGEST_DELTA,
    )


def _possible_rows(settings: TaskSettings) -> list[int]:
    plans = (Plan(settings, rows) for rows in _POSSIBLE_ROWS)
    return [1, *(plan.rows for plan in plans if plan.steps * settings.rounds <= MOST_STEPS)]
