"""`fedsense serve`: one service in the foreground, for Docker or another process manager."""

import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from fedsense.errors import BadInputError, UnreachableError
from fedsense_cli.commands.services import certificate_options, public_changes
from fedsense_cli.options import Invocation, common

if TYPE_CHECKING:
    from fedsense_platform.settings import Settings

_SERVICES = ("chain", "ipfs", "redis", "web", "worker")
_OF_THIS_MACHINE = {"home", "external", "chain_folder", "tls_cert", "tls_key"}


@click.group()
@common
def serve(invocation: Invocation) -> None:
    """Run the services one by one, under Docker or another process manager."""


@serve.command()
@common
def install(invocation: Invocation) -> None:
    """Install Ganache, kubo and Redis into the cache, unless they are on PATH."""
    from fedsense_ops.services.programs import node_modules, program

    found = {name: str(program(name)) for name in ("node", "ipfs", "redis-server")}
    found["ganache"] = str(node_modules("ganache"))
    invocation.result(found, "\n".join(found.values()))


@serve.command()
@click.argument("stores", type=click.Path(file_okay=False, path_type=Path))
@certificate_options
@common
def keys(
    invocation: Invocation,
    stores: Path,
    public_url: str | None,
    cert: Path | None,
    key: Path | None,
) -> None:
    """Generate the home's missing keys, and give each store its own secret.

    STORES/chain, STORES/ipfs and STORES/redis become those services' homes, and
    STORES/database/password is PostgreSQL's.
    """
    from fedsense.files import write_private
    from fedsense_ops.services.supervisor import STORES
    from fedsense_platform.settings import Settings

    changes = public_changes(invocation.home, public_url, cert, key)
    settings = Settings.remember(invocation.home, **changes)
    settings.relayer_secret()
    for name in STORES:
        write_private(stores / name / "keys" / name, settings.secret(name))
    write_private(stores / "database" / "password", settings.secret("database").hex())
    answer = {"url": settings.url, "tls_fingerprint": settings.tls_fingerprint}
    pin = settings.tls_fingerprint
    invocation.result(answer, settings.url + (f", certificate's SHA-256: {pin}" if pin else ""))


@serve.command("worker-home")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@common
def worker_home(invocation: Invocation, folder: Path) -> None:
    """Write a home for a worker on another machine: this one's settings, and the relayer's key."""
    from fedsense.files import write_private
    from fedsense_platform.settings import LOOPBACK, Settings

    if not (invocation.home / "keys" / "relayer").exists():
        raise BadInputError(f"{invocation.home} holds no platform: name one with --home")
    if folder.exists() and any(folder.iterdir()):
        raise BadInputError(f"{folder} is not empty: name a new folder")
    settings = Settings.load(invocation.home)
    if settings.database_url.startswith("sqlite"):
        raise BadInputError("other machines cannot reach SQLite: the platform needs PostgreSQL")
    write_private(folder / "keys" / "relayer", settings.relayer_secret())
    shared = settings.model_dump(mode="json", exclude_defaults=True, exclude=_OF_THIS_MACHINE)
    Settings.remember(folder, **shared | {"supervised": False})
    stores = ("database", "redis", "ipfs", "chain")
    local = [it for it in stores if urlsplit(getattr(settings, f"{it}_url")).hostname == LOOPBACK]
    then = "Move it to the other machine, and there"
    if local:
        hosts = ", ".join(f"{store}_host" for store in local)
        then = f"It works only on this machine. For another, set {hosts} and write it again. Here"
    invocation.result(
        {"home": str(folder), "on_loopback": local},
        f"Wrote {folder}. Whoever reads it can spend the operators' tokens.\n"
        f"{then}: fedsense serve start worker --home FOLDER",
    )


@serve.command()
@click.argument("name", type=click.Choice([*_SERVICES, "setup"]))
@common
def start(invocation: Invocation, name: str) -> None:
    """Become the service. `setup` ends once the home is ready for `web` and `worker`."""
    from fedsense_ops.services.supervisor import SERVICES, setup_command
    from fedsense_platform.settings import Settings

    settings = Settings.load(invocation.home)
    if name == "worker":
        _expect_to_work(settings)
    command = setup_command(settings) if name == "setup" else SERVICES[name].prepare(settings)
    environment = {**os.environ, "FEDSENSE_HOME": str(settings.home), **command.environment}
    os.umask(0o077)
    os.execve(command.arguments[0], tuple(command.arguments), environment)


@serve.command()
@click.argument("name", type=click.Choice(_SERVICES))
@common
def check(invocation: Invocation, name: str) -> None:
    """Exit with status 3 unless the service answers."""
    from fedsense_ops.services.supervisor import SERVICES
    from fedsense_platform.settings import Settings

    if not SERVICES[name].is_ready(Settings.load(invocation.home)):
        raise UnreachableError(f"no answer from {name}")
    invocation.result({"ok": True}, "ok")


def _expect_to_work(settings: "Settings") -> None:
    """Celery would stay up without its database or key, and take messages from sound workers."""
    from sqlalchemy.exc import DBAPIError

    from fedsense_platform.backend import Backend

    try:
        Backend(settings)
    except DBAPIError as error:
        raise UnreachableError(f"the database is not ready: {error.orig}") from None
