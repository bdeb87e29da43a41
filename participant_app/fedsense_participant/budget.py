"""The privacy budget of a home's readings, and what each task has spent of it.

It belongs to the home and not to a key, because a new key does not make old readings new.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from fedsense.errors import BadInputError, FedsenseError, NoUpdateError
from fedsense.files import private_folder, write_private
from fedsense.privacy.local import Plan, steps_per_reading
from fedsense.privacy.modes import epsilon_after
from fedsense.spec.data import ReadOptions
from fedsense.spec.settings import TaskSettings
from fedsense.wire.model import Model
from fedsense.wire.records import Record
from fedsense.wire.update import Update
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.locks import lock

_CAVEATS = {
    "central": "Updates went to a task whose platform adds the noise, and its epsilon does not "
    "hold against that platform, the operator or its auditors.",
    "none": "Updates went to a task without noise, and no epsilon covers those.",
}


class OverBudgetError(FedsenseError):
    """The next update would spend more privacy than its owner allows."""


class Spending(Record):
    name: str
    mode: Literal["none", "local", "central"]
    # As published. Local privacy draws this once, and the task's noise follows from it.
    rows: int = 0
    updates: int = 0
    # For whatever unit the task's operator chose, and for a single reading.
    epsilon: float = 0.0
    reading_epsilon: float = 0.0
    delta: float = 0.0
    # The most steps that a reading has counted in, by its owner's reading options.
    reach: int = 1


class Balance(Record):
    """Epsilons are simply added, which holds however the tasks were chosen."""

    format: Literal[1] = 1
    limit: float | None = None
    # Whether the limit is for a single reading, which no operator's choice of windows can stretch.
    per_reading: bool = False
    tasks: dict[str, Spending] = {}

    @property
    def spent(self) -> float:
        """As the limit counts it."""
        return self.spent_per_reading if self.per_reading else self.spent_as_stated

    @property
    def spent_as_stated(self) -> float:
        return math.fsum(each.epsilon for each in self.tasks.values())

    @property
    def spent_per_reading(self) -> float:
        return math.fsum(each.reading_epsilon for each in self.tasks.values())

    @property
    def left(self) -> float | None:
        return None if self.limit is None else max(self.limit - self.spent, 0)

    @property
    def caveats(self) -> list[str]:
        modes = {each.mode for each in self.tasks.values() if each.updates or each.mode == "none"}
        return [words for mode, words in _CAVEATS.items() if mode in modes]

    @property
    def words(self) -> str:
        delta = math.fsum(each.delta for each in self.tasks.values())
        spent = f"You have spent epsilon {self.spent_as_stated:.3g}"
        if delta:
            spent += (
                f" in the tasks' own units, and at most {self.spent_per_reading:.3g} for a single "
                f"reading, at delta {delta:.2g}"
            )
        left = "You have set no budget."
        if self.limit is not None:
            left = f"{self.left:.3g} of your budget of {self.limit:g}{self.unit_words} is left."
        return " ".join([f"{spent}.", left, *self.caveats])

    @property
    def unit_words(self) -> str:
        return " for a single reading" if self.per_reading else ""


class Budget:
    """Any of the home's processes may use it at any time."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def balance(self) -> Balance:
        if not self._path.exists():
            return Balance()
        return Balance.parse(self._path.read_bytes(), f"the privacy budget in {self._path}")

    def set_limit(self, limit: float | None, *, per_reading: bool = False) -> None:
        if limit is not None and not 0 <= limit < math.inf:
            raise BadInputError("a privacy budget is a number from 0 up, such as 8")
        with self._held() as balance:
            self._keep(balance.model_copy(update={"limit": limit, "per_reading": per_reading}))

    def refuse_excess(self, task: str, spending: Spending) -> Balance:
        """The balance, were `spending` all that the task has spent."""
        balance = self.balance()
        after = balance.model_copy(update={"tasks": balance.tasks | {task: spending}})
        if after.limit is None:
            return after
        way_out = "on the app's Privacy page, or with `fedsense participant budget`"
        if spending.mode == "none":
            raise OverBudgetError(
                f"this task adds no noise, so no privacy budget covers it. Lift yours {way_out}"
            )
        if after.spent > after.limit:
            raise OverBudgetError(
                f"another update would take you to epsilon {after.spent:.3g}{after.unit_words}, "
                f"past your budget of {after.limit:g}. You can raise it {way_out}"
            )
        return after

    def charge(self, task: str, spending: Callable[[], Spending]) -> None:
        """`spending` is worked out under the lock, so that no charge overwrites another."""
        with self._held() as before:
            if (after := self.refuse_excess(task, spending())) != before:
                self._keep(after)

    def open_account(self, task: str, spending: Spending) -> None:
        with self._held() as balance:
            self._keep(balance.model_copy(update={"tasks": {task: spending} | balance.tasks}))

    @contextmanager
    def _held(self) -> Iterator[Balance]:
        with lock(private_folder(self._path.parent) / "privacy.lock"):
            yield self.balance()

    def _keep(self, balance: Balance) -> None:
        write_private(self._path, balance.to_bytes())


class Meter:
    """One task's way to the budget. An update is paid for, on disk, before anything can send it."""

    def __init__(
        self, budget: Budget, task: str, settings: TaskSettings, options: ReadOptions | None = None
    ) -> None:
        self._budget, self._task, self._settings = budget, task, settings
        self._reach = steps_per_reading(settings.data, options or ReadOptions())
        self._is_private = settings.privacy.mode != "none"
        # The model whose update is paid for. A private learner sends that same update again.
        self._paid_for: str | None = None

    @property
    def counted(self) -> int | None:
        """The rows that were fixed for this task before a restart."""
        return self._spent.rows or None

    def admit(self, rows: int) -> None:
        """Raises unless the budget has room for an update, so that no round waits in vain."""
        if self._is_private and self.counted is None:
            self._budget.open_account(self._task, self._spent.model_copy(update={"rows": rows}))
        if self._spent.updates < self._settings.rounds:
            self._budget.refuse_excess(self._task, self._next(rows))

    def paid(self, base: Model, rows: int, train: Callable[[], Update]) -> Update:
        if self._is_private and base.cid == self._paid_for:
            return train()
        self._paid_for = None
        self._budget.refuse_excess(self._task, self._next(rows))
        update = train()
        self._budget.charge(self._task, lambda: self._next(rows))
        self._paid_for = base.cid if self._is_private else None
        return update

    @property
    def _spent(self) -> Spending:
        nothing = Spending(name=self._settings.name, mode=self._settings.privacy.mode)
        return self._budget.balance().tasks.get(self._task, nothing)

    def _next(self, rows: int) -> Spending:
        settings, spent = self._settings, self._spent
        updates, reach = spent.updates + 1, max(spent.reach, self._reach)
        if updates > settings.rounds:
            raise NoUpdateError("you have sent all the updates that the task's epsilon covers")
        if (epsilon := epsilon_after(settings, rows, updates)) is None:
            return spent
        is_local = spent.mode == "local"
        reading = Plan(settings, rows).readings_epsilon(updates, reach) if is_local else epsilon
        return Spending(
            name=spent.name,
            mode=spent.mode,
            rows=rows,
            updates=updates,
            epsilon=max(epsilon, spent.epsilon),
            reading_epsilon=reading,
            delta=settings.privacy.delta,
            reach=reach,
        )


def account_of(folder: TaskFolder) -> str:
    return f"{folder.address}/{folder.name}"
