"""Running an edge."""

import os
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError
from fedsense_cli.options import Invocation, common, device
from fedsense_cli.output import note

if TYPE_CHECKING:
    from fedsense_node.edge.server import Listening

_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("tasks", metavar="TASK...", nargs=-1, type=click.IntRange(1, 10**9 - 1))
@click.option("--url", help="The platform. [default: the home's]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="On loopback. [default: the one that it first had]",
)
@click.option("--public", metavar="URL", help="Serve other machines, at this https:// address.")
@click.option("--cert", type=_PEM, help="For --public. [default: one made here, and pinned]")
@click.option("--key", type=_PEM, help="The certificate's key.")
@click.option("--hand-over", is_flag=True, help="Give the platform the originals, and exit.")
@device
@common
def edge(
    invocation: Invocation,
    tasks: tuple[int, ...],
    url: str | None,
    port: int,
    public: str | None,
    cert: Path | None,
    key: Path | None,
    hand_over: bool,
) -> None:
    """Filter and sum nearby participants' updates for these tasks.

    With no task, it prints this edge's id, which their operator names. It stays up after they end,
    since audits ask it for the updates.
    """
    from fedsense_node.edge.keys import edge_key

    folder = invocation.home / "edge"
    edge_id = str(edge_key(folder).auditor)
    if not tasks:
        return invocation.result({"id": edge_id}, edge_id)
    from fedsense_ops.operators import reader

    link = reader(invocation.home, url).link
    listening = _listening(invocation.home, port, public, cert, key)
    if url is None or os.environ.get("FEDSENSE_TOKEN"):
        _name_self(invocation.home, url, tasks, edge_id)
    from fedsense_node.edge.server import at_work

    with at_work(link, sorted(set(tasks)), folder, listening) as stations:
        if hand_over:
            handed = sum(each.originals.hand_over(each.uplink) for each in stations)
            return invocation.result({"handed_over": handed}, f"Handed over {handed:,} objects.")
        urls = {each.offer.task: each.uplink.url for each in stations}
        told = "\n".join(f"Serving task {task} at {at}" for task, at in urls.items())
        invocation.result({"id": edge_id, "urls": urls}, told)
        for station in stations:
            station.ended.wait()
        note("No task takes updates any more. Staying up for audits: Ctrl-C ends it.")
        while True:
            sleep(3600)


def _name_self(home: Path, url: str | None, tasks: tuple[int, ...], edge_id: str) -> None:
    """Whoever can act as the operator need not ask for it."""
    from fedsense_node.edge.uplink import name_edge
    from fedsense_ops.operators import operating

    for task in tasks:
        with operating(home, url, task) as platform:
            name_edge(platform, task, edge_id)


def _listening(
    home: Path, port: int, public: str | None, cert: Path | None, key: Path | None
) -> "Listening":
    from fedsense_node.edge.server import Listening
    from fedsense_ops.web.tls import public_settings, server_context

    if public is None:
        if cert or key:
            raise BadInputError("--cert and --key are for --public")
        return Listening(port=port)
    found = public_settings(home, public, cert, key or cert)
    pin = f"#pin={found['tls_fingerprint']}" if found["tls_fingerprint"] else ""
    tls = server_context(Path(str(found["tls_cert"])), Path(str(found["tls_key"])))
    host = str(found["tls_host"] or "0.0.0.0")
    return Listening(host, port or int(found["tls_port"] or 0), f"{found['url']}{pin}", tls)
