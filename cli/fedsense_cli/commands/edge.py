"""Running an edge."""

import os
from pathlib import Path
from time import sleep

import click

from fedsense_cli.options import EXISTING_FILE, NUMBER, Invocation, common, device
from fedsense_cli.output import note


@click.command()
@click.argument("tasks", metavar="TASK...", nargs=-1, type=NUMBER)
@click.option("--url", help="The platform. [default: the home's]")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="On loopback. [default: the one that it first had]",
)
@click.option("--public", metavar="URL", help="Serve other machines, at this https:// address.")
@click.option(
    "--cert", type=EXISTING_FILE, help="For --public. [default: one made here, and pinned]"
)
@click.option("--key", type=EXISTING_FILE, help="The certificate's key.")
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

    link = invocation.platform(url).link
    from fedsense_node.edge.server import run_edge
    from fedsense_node.edge.uplink import name_edge
    from fedsense_ops.edge import edge_listening

    listening = edge_listening(invocation.home, port, public, cert, key)
    if url is None or os.environ.get("FEDSENSE_TOKEN"):
        # Whoever can act as the operator names the edge without asking.
        for task in tasks:
            with invocation.as_operator(url, task) as platform:
                name_edge(platform, task, edge_id)
    with run_edge(link, sorted(set(tasks)), folder, listening) as services:
        if hand_over:
            handed = sum(each.originals.hand_over(each.uplink) for each in services)
            return invocation.result({"handed_over": handed}, f"Handed over {handed:,} objects.")
        urls = {each.offer.task: each.uplink.url for each in services}
        told = "\n".join(f"Serving task {task} at {at}" for task, at in urls.items())
        invocation.result({"id": edge_id, "urls": urls}, told)
        for service in services:
            service.ended.wait()
        note("No task takes updates any more. Staying up for audits: Ctrl-C ends it.")
        while True:
            sleep(3600)
