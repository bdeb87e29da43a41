"""Makes a home ready to serve: its database, its contract, and an index as new as the chain."""

import logging
import sys
from time import time

from sqlalchemy import select, update

from fedsense.errors import FedsenseError
from fedsense.wire.signatures import Signer
from fedsense_platform.backend import Backend, RewoundError
from fedsense_platform.db.accounts import OWNER, operator_named
from fedsense_platform.db.database import Database
from fedsense_platform.db.schema import migrate
from fedsense_platform.db.tables import Deployment, Operator, Task
from fedsense_platform.deployment import expect_same_ledger, first_deployment
from fedsense_platform.keyring import Keyring, key_seed
from fedsense_platform.logs import start_logging
from fedsense_platform.recovery.reindex import catch_up
from fedsense_platform.recovery.restore import finish_restoring
from fedsense_platform.rounds.phases.open import close_again
from fedsense_platform.settings import Settings

log = logging.getLogger(__name__)

_CLOCK_SLACK_SECONDS = 60


def prepare(settings: Settings) -> None:
    settings.metrics_token()
    db, keyring = Database(settings.database_url), Keyring(settings.home)
    migrate(db)
    finish_restoring(settings, db)
    with db.reading() as session:
        is_empty = session.scalar(select(Deployment)) is None
    if is_empty:
        deployment = first_deployment(settings, db)
        with db.writing() as session:
            session.add(deployment)
            for name, secret in keyring.operators().items():
                session.merge(Operator(address=Signer(secret).address, name=name, secret=secret))
    backend = Backend(settings)
    with db.writing() as session:
        session.execute(update(Deployment).values(key_seed=key_seed(backend)))
        close_again(session)
    operator_named(db, OWNER)
    expect_same_ledger(backend)
    try:
        catch_up(backend)
        _set_chain_clock(backend)
    except RewoundError as error:  # The pages still serve, and each task says why it waits.
        log.error("%s", error)
    backend.objects.copy_specs()
    keyring.save(db)


def _set_chain_clock(backend: Backend) -> None:
    """The home's own chain counts no time while it is down. It catches up if no window is open."""
    settings = backend.settings
    if "chain" in settings.external or settings.chain_program != "ganache":
        return
    latest = backend.ledger.block()
    if latest is None or latest.time > time() - _CLOCK_SLACK_SECONDS:
        return
    with backend.db.reading() as session:
        tasks = session.scalars(select(Task)).all()
    if all(task.status.is_over and task.due_at is None for task in tasks):
        backend.ledger.rpc.call("evm_setTime", int(time() * 1000))


if __name__ == "__main__":
    try:
        loaded = Settings.load()
        start_logging("setup", loaded)
        prepare(loaded)
    except FedsenseError as failure:
        sys.exit(str(failure))
