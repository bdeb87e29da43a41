"""What can go wrong with a home, each with how to mend it."""

import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from time import time
from typing import NamedTuple

from cryptography import x509
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from fedsense.errors import FedsenseError
from fedsense.wire.amounts import format_amount
from fedsense_auditor.disputes import moment
from fedsense_chain.challenge_answer import most_transactions
from fedsense_chain.records import Status
from fedsense_ops.services import control
from fedsense_platform.backend import Backend, RewoundError
from fedsense_platform.db.tables import Round, Task
from fedsense_platform.health import UNSETTLED
from fedsense_platform.recovery.lost_objects import Loss, find_losses
from fedsense_platform.recovery.reindex import forgotten, lagging
from fedsense_platform.settings import Settings
from fedsense_platform.tasks.challenges import unanswered

_LEAST_FREE_BYTES = 1 << 30
_CERTIFICATE_NOTICE = timedelta(days=14)
# Enough for about a hundred rounds of fifty participants.
_LEAST_GAS = 75_000_000
# The most that one transaction of an answer to a challenge takes.
_GAS_PER_ANSWER_STEP = 4_500_000
_OVERDUE_SECONDS = 300
_LOSSES_NAMED = 5
_KIND = attrgetter("has_copy", "stops_the_task")


class Problem(NamedTuple):
    message: str
    mend: str


@dataclass(frozen=True)
class Result:
    check: str
    problems: list[Problem]
    # Why the check could not run, if it could not.
    skipped: str | None = None


def examine(settings: Settings) -> list[Result]:
    checks = _Checks(settings)
    results = [
        _run(check)
        for check in (checks.permissions, checks.disk, checks.certificate, checks.services)
    ]
    # Each check needs the services named beside it, and the database.
    results.append(database := _run(checks.database))
    lacking = {*checks.down, *(["database"] if database.problems else [])}
    for check, needed in (
        (checks.chain, {"chain"}),
        (checks.gas, {"chain"}),
        (checks.index, {"chain"}),
        (checks.disputes, {"chain"}),
        (checks.objects, {"ipfs"}),
        (checks.rules, set()),
        (checks.tasks, set()),
    ):
        if without := sorted(lacking & {"database", *needed}):
            results.append(Result(check.__name__, [], f"it needs the {' and the '.join(without)}"))
        else:
            results.append(_run(check))
    return results


def _run(check: Callable[[], Iterator[Problem]]) -> Result:
    try:
        return Result(check.__name__, list(check()))
    except (FedsenseError, OSError) as error:
        return Result(check.__name__, [Problem(str(error), "mend that, and look again")])


def _loss_problem(task: Task, losses: list[Loss], has_copy: bool, stops_the_task: bool) -> Problem:
    named = "; ".join(f"{each.subject}, {each.cid}" for each in losses[:_LOSSES_NAMED])
    more = f"; and {len(losses) - _LOSSES_NAMED:,} more" if len(losses) > _LOSSES_NAMED else ""
    mend = "pin it from another node and run `fedsense reindex`, or restore a backup"
    if has_copy:
        cost, mend = "IPFS lacks what the database has of", "run `fedsense reindex`"
    elif stops_the_task:
        cost = "IPFS lacks what is needed to go on with"
        mend += f". Failing that, `fedsense task stop {task.id}` pays what is owed and refunds"
    else:
        cost = "IPFS lacks what is needed to audit, or answer a challenge of,"
    return Problem(f"{cost} task {task.id}: {named}{more}", mend)


class _Checks:
    """Each public method is a check, and is shown under its name."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def down(self) -> list[str]:
        return control.failing(control.status(self._settings))

    @cached_property
    def _backend(self) -> Backend:
        return Backend(self._settings)

    def permissions(self) -> Iterator[Problem]:
        home = self._settings.home
        for file in sorted(
            [*home.glob("keys/*"), *home.glob("platform.db*"), *home.glob("*.json")]
        ):
            if file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                yield Problem(f"other users may read or change {file}", f"chmod go= {file}")

    def disk(self) -> Iterator[Problem]:
        if (free := shutil.disk_usage(self._settings.home).free) < _LEAST_FREE_BYTES:
            yield Problem(
                f"the home's disk has {free >> 20} MB free",
                "make room, or drop old updates with `fedsense prune`",
            )

    def certificate(self) -> Iterator[Problem]:
        if (path := self._settings.tls_cert) is None:
            return
        renew = "run `fedsense down`, then `fedsense up --public-url URL --cert FILE --key FILE`"
        try:
            end = x509.load_pem_x509_certificate(path.read_bytes()).not_valid_after_utc
        except (OSError, ValueError):
            yield Problem(f"{path} cannot be read as a certificate", renew)
            return
        if end < datetime.now(UTC) + _CERTIFICATE_NOTICE:
            yield Problem(f"the certificate is valid only until {end:%Y-%m-%d}", renew)

    def services(self) -> Iterator[Problem]:
        settings = self._settings
        if not control.is_up(settings):
            yield Problem("the services are not running", "run `fedsense up`")
            return
        for name in self.down:
            if name in settings.external:
                mend = f"start it, or correct FEDSENSE_{name.upper()}_URL"
            elif settings.supervised:
                log = settings.home / "logs" / f"{name}.log"
                mend = f"see {log}, then run `fedsense down` and `fedsense up`"
            else:
                mend = f"see its log, and restart it: `docker compose restart {name}`"
            yield Problem(f"{name} does not answer", mend)

    def database(self) -> Iterator[Problem]:
        try:
            self._backend.deployment()
        except SQLAlchemyError as error:
            cause = str(getattr(error, "orig", error)).splitlines()[0]
            yield Problem(
                f"the database cannot be read: {cause}",
                "see that it is up, and that `fedsense up` has set it up. If it is lost or "
                "damaged, restore a backup, or start with an empty one, which the chain fills",
            )

    def chain(self) -> Iterator[Problem]:
        try:
            self._backend.relayer()
        except RewoundError as error:
            yield Problem(
                str(error),
                "a running worker does that by itself, and so does `fedsense reindex`, which "
                "says so if it cannot",
            )

    def gas(self) -> Iterator[Problem]:
        backend = self._backend
        price = int(backend.ledger.rpc.call("eth_gasPrice"), 16)
        needed = max([_LEAST_GAS, *map(self._gas_to_answer, self._unsettled_tasks())])
        if (money := backend.gas_money()) < needed * price:
            yield Problem(
                f"the relayer can pay for only {money // price:,} gas at today's price, and may "
                f"need {needed:,}",
                f"send the chain's coin to {backend.coordinator.address}",
            )

    def _gas_to_answer(self, task: Task) -> int:
        """The gas for answering a challenge of the task's largest round, if anyone can make one."""
        with self._backend.db.reading() as session:
            entries = session.scalar(select(func.max(Round.receipts)).filter_by(task_id=task.id))
        if not entries or task.auditors == []:
            return 0
        return most_transactions(self._backend.spec(task.id).sizes, entries) * _GAS_PER_ANSWER_STEP

    def index(self) -> Iterator[Problem]:
        for task, _ in lagging(self._backend):
            if not task.is_topping_up:
                message = f"the chain has taken task {task.id} further than the database"
                yield Problem(message, "run `fedsense reindex`")
        for number, state in forgotten(self._backend).items():
            if held := state.escrow + state.bond:
                yield Problem(
                    f"task {number} holds {format_amount(held)} tokens on the chain, and the "
                    "database does not know it",
                    f"run `fedsense reindex`. Failing that, `fedsense ledger refund {number}` "
                    "frees its money",
                )

    def objects(self) -> Iterator[Problem]:
        for task, losses in find_losses(self._backend, self._unsettled_tasks()):
            by_kind = groupby(sorted(losses, key=_KIND), _KIND)
            for (has_copy, stops_the_task), group in by_kind:
                yield _loss_problem(task, list(group), has_copy, stops_the_task)

    def rules(self) -> Iterator[Problem]:
        backend = self._backend
        for task in self._unsettled_tasks():
            try:
                backend.methods(task.id)
                if backend.task_key(task).public_key != backend.spec(task.id).task_key:
                    raise FedsenseError("the database holds another key for it than its spec names")
            except FedsenseError as error:
                yield Problem(
                    f"task {task.id} cannot be run here: {error}",
                    f"mend that. `fedsense ledger refund {task.id}` frees its money without it",
                )

    def disputes(self) -> Iterator[Problem]:
        for each in unanswered(self._backend):
            yield Problem(
                f"a challenge of round {each.round} of task {each.task} takes its bond unless it "
                f"is answered by {moment(each.deadline)}",
                "a running worker answers it. If this stays, see the worker's log",
            )
        for task in self._unsettled_tasks():
            state = self._backend.ledger.task(task.id)
            if state.status == Status.RUNNING and state.noticed_at and not task.recall:
                yield Problem(
                    f"task {task.id} has been given notice, and halts unless round {state.round} "
                    f"is settled by {moment(state.noticed_at + state.window)}",
                    "resume or stop the task",
                )

    def _unsettled_tasks(self) -> list[Task]:
        """Those with rounds to go, or with money still in the contract."""
        with self._backend.db.reading() as session:
            tasks = session.scalars(select(Task).order_by(Task.id))
            return [each for each in tasks if not each.status.is_over or each.due_at is not None]

    def tasks(self) -> Iterator[Problem]:
        held = [it for it in self._unsettled_tasks() if it.recall or it.failure]
        for task in (each for each in held if not each.status.is_over):
            yield Problem(
                f"task {task.id} is held up: {task.note or 'its platform was restored'}",
                f"`fedsense task resume {task.id}` tries to go on, and `fedsense task stop "
                f"{task.id}` ends it",
            )
        overdue = select(Round).where(*UNSETTLED, Round.deadline_at < time() - _OVERDUE_SECONDS)
        with self._backend.db.reading() as session:
            rounds = session.scalars(overdue).all()
        for each in (it for it in rounds if it.task_id not in {task.id for task in held}):
            minutes = (time() - each.deadline_at) / 60
            why = self._backend.task(each.task_id).note or "no worker has taken it up"
            yield Problem(
                f"round {each.number} of task {each.task_id} is unsettled {minutes:,.0f} minutes "
                f"after its deadline: {why}",
                "see the worker's log. A round left unsettled can cost the task its bond",
            )
