"""Running each service by itself, under Docker or another process manager."""

import os
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from fedsense.errors import BadInputError, UnreachableError
from fedsense.files import write_private
from fedsense_ops.services.supervisor import SERVICES, STORES, setup_command
from fedsense_platform.settings import LOOPBACK, Settings

_MACHINE_SPECIFIC = {"home", "external", "chain_folder", "tls_cert", "tls_key"}


def write_store_secrets(settings: Settings, folder: Path) -> None:
    """Generates the home's missing keys, and gives each store a folder with only its own."""
    settings.relayer_secret()
    for name in STORES:
        write_private(folder / name / "keys" / name, settings.secret(name))
    write_private(folder / "database" / "password", settings.secret("database").hex())


def write_worker_home(home: Path, folder: Path) -> list[str]:
    """Returns the stores that are on loopback, which no other machine could reach."""
    if not (home / "keys" / "relayer").exists():
        raise BadInputError(f"{home} holds no platform: name one with --home")
    if folder.exists() and any(folder.iterdir()):
        raise BadInputError(f"{folder} is not empty: name a new folder")
    settings = Settings.load(home)
    if settings.database_url.startswith("sqlite"):
        raise BadInputError("other machines cannot reach SQLite: the platform needs PostgreSQL")
    write_private(folder / "keys" / "relayer", settings.relayer_secret())
    shared = settings.model_dump(mode="json", exclude_defaults=True, exclude=_MACHINE_SPECIFIC)
    Settings.remember(folder, **shared | {"supervised": False})
    stores = ("database", "redis", "ipfs", "chain")
    return [it for it in stores if urlsplit(getattr(settings, f"{it}_url")).hostname == LOOPBACK]


def exec_service(settings: Settings, name: str) -> NoReturn:
    """Replaces this process with a service, or with `setup`."""
    if name == "worker":
        _check_backend(settings)
    command = setup_command(settings) if name == "setup" else SERVICES[name].prepare(settings)
    os.umask(0o077)
    os.execve(command.arguments[0], tuple(command.arguments), command.environ(settings.home))


def _check_backend(settings: Settings) -> None:
    """Celery would stay up without its database or key, and take messages from sound workers."""
    from sqlalchemy.exc import DBAPIError

    from fedsense_platform.backend import Backend

    try:
        Backend(settings)
    except DBAPIError as error:
        raise UnreachableError(f"the database is not ready: {error.orig}") from None
