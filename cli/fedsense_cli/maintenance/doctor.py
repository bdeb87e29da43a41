"""What can go wrong with a home, each with how to mend it. It changes nothing."""

import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from time import time
from typing import NamedTuple

from cryptography import x509
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from fedsense.errors import FedsenseError, NotFoundError
from fedsense_chain.errors import UnavailableError
from fedsense_cli.services import control
from fedsense_platform.backend import Backend, RewoundError
from fedsense_platform.db.tables import Round, Task
from fedsense_platform.health import UNSETTLED
from fedsense_platform.rounds.reindexing import lagging
from fedsense_platform.settings import Settings

_LEAST_FREE_BYTES = 1 << 30
_CERTIFICATE_NOTICE = timedelta(days=14)
# About a hundred rounds of fifty participants.
_LEAST_GAS = 75_000_000
_OVERDUE_SECONDS = 300


class Problem(NamedTuple):
    message: str
    mend: str


@dataclass(frozen=True)
class Result:
    check: str
    problems: list[Problem]
    # Why it could not be made, if so.
    skipped: str | None = None


def examine(settings: Settings) -> list[Result]:
    home = _Home(settings)
    results = [
        _made(check) for check in (home.permissions, home.disk, home.certificate, home.services)
    ]
    # Each check needs the services named beside it, and the database.
    results.append(database := _made(home.database))
    lacking = {*home.down, *(["database"] if database.problems else [])}
    for check, needed in (
        (home.chain, {"chain"}),
        (home.gas, {"chain"}),
        (home.index, {"chain"}),
        (home.objects, {"ipfs"}),
        (home.tasks, set()),
    ):
        if without := sorted(lacking & {"database", *needed}):
            results.append(Result(check.__name__, [], f"it needs the {' and the '.join(without)}"))
        else:
            results.append(_made(check))
    return results


def _made(check: Callable[[], Iterator[Problem]]) -> Result:
    try:
        return Result(check.__name__, list(check()))
    except (FedsenseError, OSError) as error:
        return Result(check.__name__, [Problem(str(error), "mend that, and look again")])


class _Home:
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
                "see that it is up, and that `fedsense up` has set it up. If it is damaged, "
                "restore a backup",
            )

    def chain(self) -> Iterator[Problem]:
        try:
            self._backend.relayer()
        except RewoundError as error:
            yield Problem(
                str(error),
                "run `fedsense reindex`, which lets payments go on if the chain mined the same "
                "transactions again. Otherwise restore the chain, or a backup",
            )

    def gas(self) -> Iterator[Problem]:
        backend = self._backend
        price = int(backend.ledger.rpc.call("eth_gasPrice"), 16)
        if (money := backend.gas_money()) < _LEAST_GAS * price:
            yield Problem(
                f"the relayer can pay for only {money // price:,} gas at today's price",
                f"send the chain's coin to {backend.coordinator.address}",
            )

    def index(self) -> Iterator[Problem]:
        for task in lagging(self._backend):
            # A worker may have moved it on in the meantime.
            now = self._backend.task(task.id)
            if (now.settled, now.rounds) == (task.settled, task.rounds):
                message = f"the chain has taken task {task.id} further than the database"
                yield Problem(message, "run `fedsense reindex`")

    def objects(self) -> Iterator[Problem]:
        with self._backend.db.reading() as session:
            tasks = [each for each in session.scalars(select(Task)) if not each.status.is_over]
        for task in tasks:
            for cid in dict.fromkeys((task.spec, task.model, task.head)):
                try:
                    self._backend.objects.read(cid)
                except (NotFoundError, UnavailableError):
                    yield Problem(
                        f"task {task.id} cannot go on without {cid}, which IPFS lacks",
                        "pin it from another node and run `fedsense reindex`, or restore a backup",
                    )

    def tasks(self) -> Iterator[Problem]:
        overdue = select(Round).where(*UNSETTLED, Round.deadline_at < time() - _OVERDUE_SECONDS)
        with self._backend.db.reading() as session:
            rounds = session.scalars(overdue).all()
        for each in rounds:
            minutes = (time() - each.deadline_at) / 60
            why = self._backend.task(each.task_id).note or "no worker has taken it up"
            yield Problem(
                f"round {each.number} of task {each.task_id} is unsettled {minutes:,.0f} minutes "
                f"after its deadline: {why}",
                "see the worker's log. A round left unsettled can cost the task its bond",
            )
