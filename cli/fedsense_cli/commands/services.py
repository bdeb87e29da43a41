"""`up`, `down` and `status`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError, UnreachableError
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import note, progress, table

if TYPE_CHECKING:
    from fedsense_platform.settings import Settings

_PEM_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path)


def certificate_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--key", type=_PEM_FILE, help="The certificate's key."),
        click.option("--cert", type=_PEM_FILE, help="Its certificate, if not a generated one."),
        click.option("--public-url", metavar="URL", help="Serve other machines at this address."),
    ):
        command = option(command)
    return command


def public_changes(
    home: Path, public_url: str | None, cert: Path | None, key: Path | None
) -> dict[str, str | int | None]:
    """The settings that `certificate_options` ask for."""
    from fedsense_ops.web import tls

    if (cert or key) and not (cert and key and public_url):
        raise BadInputError("--cert and --key go together, and with --public-url")
    return tls.public_settings(home, public_url, cert, key) if public_url else {}


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), help="The platform's port on loopback.")
@certificate_options
@click.option("--loopback", is_flag=True, help="Forget the public URL.")
@click.option(
    "--ipfs-online",
    metavar="PORT",
    type=click.IntRange(1, 65535),
    help="Let other IPFS nodes fetch the tasks' objects on this port, such as 4001.",
)
@click.option("--ipfs-offline", is_flag=True, help="Close that port again.")
@common
def up(
    invocation: Invocation,
    port: int | None,
    public_url: str | None,
    cert: Path | None,
    key: Path | None,
    loopback: bool,
    ipfs_online: int | None,
    ipfs_offline: bool,
) -> None:
    """Start the local services.

    Installs the programs that are missing, and returns when all are ready. The home remembers
    the options.
    """
    from fedsense_ops.operators import owner_has_password, owner_link
    from fedsense_ops.services import control
    from fedsense_ops.web import tls

    if public_url and loopback:
        raise BadInputError("give --public-url or --loopback, not both")
    if ipfs_online and ipfs_offline:
        raise BadInputError("give --ipfs-online or --ipfs-offline, not both")
    changes = public_changes(invocation.home, public_url, cert, key)
    if loopback:
        changes |= tls.LOOPBACK_ONLY
    if port:
        changes["web_port"] = port
    if ipfs_online or ipfs_offline:
        changes["ipfs_swarm_port"] = ipfs_online
    settings = control.up(invocation.home, changes, progress)
    _report(invocation, settings)
    if not owner_has_password(settings):
        note(f"\nSet up the dashboard with this link, which works once:\n{owner_link(settings)}")


@click.command()
@common
def down(invocation: Invocation) -> None:
    """Stop the local services. Their data stays in the home."""
    from fedsense_ops.services import control

    stopped = control.down(invocation.home)
    invocation.result({"stopped": stopped}, "Stopped." if stopped else "Nothing was running.")


@click.command()
@common
def status(invocation: Invocation) -> None:
    """Show whether each service answers."""
    from fedsense_platform.settings import Settings

    _report(invocation, Settings.load(invocation.home))


def _report(invocation: Invocation, settings: "Settings") -> None:
    from fedsense_ops.services import control, ipfs

    report, swarm = control.status(settings), ipfs.swarm_address(settings)
    rows = [
        (name, "ok" if service["ok"] else "down", service["pid"] or "-")
        for name, service in report["services"].items()
    ]
    lines = [table(("Service", "State", "Pid"), rows)]
    if report["services"]["web"]["ok"]:
        lines += ["", f"Platform: {settings.url}", f"Auditors' RPC: {settings.rpc_url}"]
        if settings.tls_fingerprint:
            lines.append(f"Certificate's SHA-256: {settings.tls_fingerprint}")
        if swarm:
            lines.append(f"IPFS node: {swarm}")
    public = {"tls_fingerprint": settings.tls_fingerprint, "ipfs_address": swarm}
    invocation.result(report | public, "\n".join(lines))
    if failing := control.failing(report):
        raise UnreachableError(
            f"no answer from {', '.join(failing)}. `fedsense up` starts the services; "
            f"their logs are in {settings.home / 'logs'}"
        )
