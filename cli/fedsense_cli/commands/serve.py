"""`fedsense serve`: one service in the foreground, for Docker or another process manager."""

from pathlib import Path

import click

from fedsense.errors import UnreachableError
from fedsense_cli.commands.services import certificate_options, public_changes
from fedsense_cli.options import Invocation, common

_SERVICES = ("chain", "ipfs", "redis", "web", "worker")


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
    from fedsense_ops.services.standalone import write_store_secrets
    from fedsense_platform.settings import Settings

    changes = public_changes(invocation.home, public_url, cert, key)
    settings = Settings.remember(invocation.home, **changes)
    write_store_secrets(settings, stores)
    answer = {"url": settings.url, "tls_fingerprint": settings.tls_fingerprint}
    pin = settings.tls_fingerprint
    invocation.result(answer, settings.url + (f", certificate's SHA-256: {pin}" if pin else ""))


@serve.command("worker-home")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@common
def worker_home(invocation: Invocation, folder: Path) -> None:
    """Write a home for a worker on another machine: this one's settings, and the relayer's key."""
    from fedsense_ops.services.standalone import write_worker_home

    local = write_worker_home(invocation.home, folder)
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
    from fedsense_ops.services.standalone import exec_service
    from fedsense_platform.settings import Settings

    exec_service(Settings.load(invocation.home), name)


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
