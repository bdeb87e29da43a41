"""The second half of a restore. It waits for the first start, when the database and IPFS answer."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from sqlalchemy import delete, select, update

from fedsense.errors import BadInputError
from fedsense_chain.ipfs import IpfsStore
from fedsense_platform.db.database import Database
from fedsense_platform.db.schema import migrate
from fedsense_platform.db.snapshots import copy_rows, snapshot
from fedsense_platform.db.tables import Deployment, Publication, Task
from fedsense_platform.keyring import Keyring
from fedsense_platform.recovery import recall
from fedsense_platform.settings import Settings

# Where these wait, in a backup and then in the home.
RESTORED = "restored"
DATABASE = f"{RESTORED}/platform.db"
OBJECTS = f"{RESTORED}/objects"

_BATCH_BYTES, _BATCH_FILES = 64 << 20, 500


def finish_restoring(settings: Settings, db: Database) -> None:
    home = settings.home
    if not (home / DATABASE).exists():
        return
    source = Database(f"sqlite:///{home / DATABASE}")
    migrate(source)
    Keyring(home).save(source)
    with db.writing() as session, snapshot(source) as rows:
        if session.scalar(select(Deployment)) is not None:
            raise BadInputError(
                f"{home / RESTORED} waits to be loaded, but the database already holds a platform. "
                "Name an empty database, or delete that folder to keep this one"
            )
        ipfs = IpfsStore(settings.ipfs_url, settings.ipfs_token or None)
        for batch in _batches((home / OBJECTS).glob("*")):
            ipfs.add_many(batch)
        os.sync()  # A node that is not the home's own may not.
        copy_rows(rows, session.connection())
        if "chain" in settings.external:
            # These may have gone on since, so they are adopted from the chain as forgotten.
            session.execute(delete(Publication).where(Publication.spec.not_in(select(Task.spec))))
            recall.begin(session)
        else:
            session.execute(update(Deployment).values(was_rolled_back=True))
            recall.note_restored(session, list(session.scalars(select(Task.id))))
    source.engine.dispose()
    (home / DATABASE).unlink()
    shutil.rmtree(home / RESTORED)


def _batches(files: Iterable[Path]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    for file in files:
        batch.append(file.read_bytes())
        if len(batch) == _BATCH_FILES or sum(map(len, batch)) > _BATCH_BYTES:
            yield batch
            batch = []
    yield batch
