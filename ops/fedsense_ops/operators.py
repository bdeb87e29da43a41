"""Connecting to a platform, and acting as one of its operators."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedsense.errors import BadInputError
from fedsense_client import Platform
from fedsense_ops.home import running_platform
from fedsense_platform.settings import Settings


def connect(home: Path, url: str | None) -> Platform:
    """A client with no token, for the platform at `url`, or else the home's."""
    return Platform(url or running_platform(home).local_url)


def owner_link(settings: Settings) -> str:
    """A link that signs the home's owner in to the dashboard, once."""
    from fedsense_platform.db import accounts, sign_ins
    from fedsense_platform.db.database import Database

    db = Database(settings.database_url)
    return sign_ins.new_link(db, settings.url, accounts.operator_named(db, accounts.OWNER))


def owner_has_password(settings: Settings) -> bool:
    from fedsense_platform.db import accounts
    from fedsense_platform.db.database import Database

    owner = accounts.find_operator(Database(settings.database_url), accounts.OWNER)
    return owner is not None and owner.password_hash is not None


@contextmanager
def acting_as(settings: Settings, operator_name: str) -> Iterator[Platform]:
    """Whoever can read a home may act as any of its operators. A new name makes a new one."""
    from fedsense_platform.db import accounts
    from fedsense_platform.db.database import Database

    db = Database(settings.database_url)
    operator = accounts.operator_named(db, operator_name)
    with accounts.temporary_token(db, operator.address) as token:
        yield Platform(settings.local_url, token)


@contextmanager
def connect_as_operator(home: Path, url: str | None, task: int | None = None) -> Iterator[Platform]:
    """With FEDSENSE_TOKEN if it is set, or else as the task's operator or the home's owner."""
    token = os.environ.get("FEDSENSE_TOKEN")
    if url and not token:
        raise BadInputError("--url needs an operator's API token in FEDSENSE_TOKEN")
    if token:
        yield Platform(url or running_platform(home).local_url, token)
        return

    from fedsense_platform.db.accounts import OWNER
    from fedsense_platform.db.database import Database
    from fedsense_platform.db.tables import Operator

    settings, name = running_platform(home), OWNER
    if task is not None:
        address = Platform(settings.local_url).task(task).operator
        with Database(settings.database_url).reading() as session:
            name = session.get_one(Operator, address).name
    with acting_as(settings, name) as platform:
        yield platform
