"""Finding the platform that a home holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedsense.errors import BadInputError, FedsenseError, UnreachableError
from fedsense_platform.settings import SETTINGS_FILE, Settings


def has_platform(home: Path) -> bool:
    return (home / SETTINGS_FILE).exists()


def platform_settings(home: Path) -> Settings:
    if not has_platform(home):
        raise BadInputError(f"{home} holds no platform: name one with --home")
    return Settings.load(home)


def running_platform(home: Path) -> Settings:
    from fedsense_ops.services import web

    if has_platform(home) and web.is_ready(settings := Settings.load(home)):
        return settings
    raise UnreachableError(f"no platform is running in {home}: start it with `fedsense up`")


@contextmanager
def with_stores(home: Path) -> Iterator[Settings]:
    """For maintenance, which needs the database and the stores but no web server or worker."""
    from sqlalchemy.exc import DBAPIError

    from fedsense_ops.services.control import stores
    from fedsense_platform.recovery.restore import DATABASE

    if (home / DATABASE).exists():
        raise BadInputError("this home's restore is not finished: start it with `fedsense up`")
    try:
        with stores(platform_settings(home)) as settings:
            yield settings
    except DBAPIError as error:
        raise FedsenseError(f"the database failed: {error.orig}") from None
