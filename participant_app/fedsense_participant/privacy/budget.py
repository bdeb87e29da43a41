"""The privacy budget of a home's readings, and what each task has spent of it.

It belongs to the home and not to a key, because a new key does not make old readings new.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from fedsense.errors import BadInputError, FedsenseError, NoUpdateError
from fedsense.files import private_folder, write_private
from fedsense.spec.data import ReadOptions
from fedsense.spec.settings import TaskSettings
from fedsense.wire.model import Model
from fedsense.wire.records import Record
from fedsense.wire.update import Update
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.privacy.cost import Sent, Spending, caught_up, priced
from fedsense_participant.storage.locks import lock

Accounts = Mapping[str, Spending]

_NONE: Accounts = {}
# By the stored name of a task's privacy mode.
_CAVEATS = {
    "central": "Updates went to a task whose platform adds the noise, and its epsilon does not "
    "hold against that platform, the operator or its auditors.",
    "none": "Updates went to a task without noise, and no epsilon covers those.",
}


class OverBudgetError(FedsenseError):
    """The next update would spend more privacy than its owner allows."""


class Balance(Record):
    """Epsilons are simply added, which holds however the tasks were chosen."""

    # Format 2 also lists each account's rounds.
    format: Literal[1, 2] = 2
    limit: float | None = None
    # Whether the limit is for a single reading, which no operator's choice of windows can stretch.
    per_reading: bool = False
    tasks: dict[str, Spending] = {}

    def with_accounts(self, accounts: Accounts) -> "Balance":
        return self.model_copy(update={"tasks": {**self.tasks, **accounts}})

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
        modes = {each.mode for each in self.tasks.values() if each.updates or not each.is_private}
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

    def refuse_excess(self, task: str, spending: Spending, assumed: Accounts = _NONE) -> None:
        """Raises if the limit is passed with `spending` for this task and `assumed` for others."""
        after = self.balance().with_accounts({**assumed, task: spending})
        if after.limit is None:
            return
        way_out = "on the app's Privacy page, or with `fedsense participant budget`"
        if not spending.is_private:
            raise OverBudgetError(
                f"this task adds no noise, so no privacy budget covers it. Lift yours {way_out}"
            )
        if after.spent > after.limit:
            doubt = ", with tasks that cannot be checked now counted in full" if assumed else ""
            raise OverBudgetError(
                f"another update would take you to epsilon {after.spent:.3g}{after.unit_words}, "
                f"past your budget of {after.limit:g}{doubt}. You can raise it {way_out}"
            )

    def charge(
        self, task: str, spending: Callable[[], Spending], assumed: Accounts = _NONE
    ) -> Spending:
        """`spending` is worked out under the lock, so that no charge overwrites another."""
        with self._held() as balance:
            self.refuse_excess(task, after := spending(), assumed)
            self._keep_account(balance, task, after)
        return after

    def open_account(self, task: str, spending: Spending) -> None:
        """Does nothing if the file's account already lists as many rounds."""
        with self._held() as balance:
            if task not in balance.tasks or balance.tasks[task].is_behind(spending):
                self._keep_account(balance, task, spending)

    def catch_up(self, task: str, settings: TaskSettings, options: ReadOptions, sent: Sent) -> None:
        """Ignores the limit, since these updates have been sent already."""
        with self._held() as balance:
            before = balance.tasks.get(task, Spending.nothing(settings))
            self._keep_account(balance, task, caught_up(before, settings, options, sent))

    def _keep_account(self, balance: Balance, task: str, spending: Spending) -> None:
        if balance.tasks.get(task) != spending:
            self._keep(balance.with_accounts({task: spending}))

    @contextmanager
    def _held(self) -> Iterator[Balance]:
        with lock(private_folder(self._path.parent) / "privacy.lock"):
            yield self.balance()

    def _keep(self, balance: Balance) -> None:
        write_private(self._path, balance.model_copy(update={"format": 2}).to_bytes())


class BudgetMeter:
    """Charges one task's updates to the budget. Each charge is saved before its update is sent.

    `recount` brings the budget up to date, and returns the most that the tasks which it could not
    check may have spent.
    """

    def __init__(
        self,
        budget: Budget,
        task: str,
        settings: TaskSettings,
        options: ReadOptions | None = None,
        recount: Callable[[], Accounts] = dict,
    ) -> None:
        self._budget, self._task, self._settings = budget, task, settings
        self._options, self._recount = options or ReadOptions(), recount
        self._is_private = settings.privacy.epsilon is not None
        # The model whose update is paid for. A private learner sends that same update again.
        self._paid_for: str | None = None
        # The account as this meter last left it, once it has been recounted.
        self._last: Spending | None = None
        self._unchecked: Accounts = {}

    @property
    def counted(self) -> int | None:
        """The rows that were fixed for this task before a restart."""
        return self._spent.rows or None

    def make_current(self) -> None:
        """Recounts at first, and whenever the budget's file was replaced by an older one."""
        if not self._is_private or (self._last and not self._spent.is_behind(self._last)):
            return
        if self._last:
            self._budget.open_account(self._task, self._last)
        self._unchecked = self._recount()
        self._last = self._spent

    def admit(self, rows: int) -> None:
        """Raises unless the budget has room for an update, so that no round waits in vain."""
        self.make_current()
        if self._spent.updates >= self._settings.rounds:
            return
        if self._is_private and self.counted is None:
            self._budget.open_account(self._task, self._spent.model_copy(update={"rows": rows}))
        self._budget.refuse_excess(self._task, self._next(rows), self._unchecked)

    def paid(self, base: Model, number: int, rows: int, train: Callable[[], Update]) -> Update:
        self.make_current()
        if not self._is_private:
            self._budget.charge(self._task, lambda: self._spent)
            return train()
        is_paid, self._paid_for = base.cid == self._paid_for, None

        def after() -> Spending:
            return (self._spent if is_paid else self._next(rows)).listing(number)

        self._budget.refuse_excess(self._task, after(), self._unchecked)
        update = train()
        self.make_current()
        self._last = self._budget.charge(self._task, after, self._unchecked)
        self._paid_for = base.cid
        return update

    @property
    def _spent(self) -> Spending:
        return self._budget.balance().tasks.get(self._task, Spending.nothing(self._settings))

    def _next(self, rows: int) -> Spending:
        spent = self._spent
        if not self._is_private:
            return spent
        if spent.updates >= self._settings.rounds:
            raise NoUpdateError("you have sent all the updates that the task's epsilon covers")
        spent = spent.model_copy(update={"rows": rows})
        return priced(spent, self._settings, self._options, spent.updates + 1)


def account_of(folder: TaskFolder) -> str:
    return f"{folder.address}/{folder.name}"
