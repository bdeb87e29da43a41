"""`fedsense peer`: a microgrid's part in a task with no centre."""

from pathlib import Path

import click

from fedsense_cli.commands.join import enrol, take_part
from fedsense_cli.commands.models import export_to, write_model
from fedsense_cli.options import (
    Invocation,
    common,
    device,
    invitation_from,
    reading_answers,
)
from fedsense_cli.output import at_a_terminal


@click.command()
@click.argument("invitation", callback=invitation_from)
@click.option("--data", type=click.Path(exists=True, path_type=Path), help="Your readings.")
@reading_answers
@click.option("--at", type=(int, int), metavar="EAST NORTH", help="Metres on the operator's map.")
@click.option("--host", help="The address to listen on. [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="[default: any, and then the same]")
@click.option("--url", metavar="http://HOST:PORT", help="How neighbours reach this machine.")
@click.option("--yes", is_flag=True, help="At a terminal, do not stop to ask.")
@export_to
@device
@common
def peer(
    invocation: Invocation,
    invitation: str,
    data: Path | None,
    answers: tuple[str, ...],
    at: tuple[int, int] | None,
    host: str | None,
    port: int | None,
    url: str | None,
    yes: bool,
    export: Path | None,
) -> None:
    """Train with your neighbours, in a task whose topology is coalitions.

    Run it again with INVITATION alone to go on after a stop. With - for INVITATION it is read
    from standard input, where other users cannot see it.
    """
    from fedsense_client import Link
    from fedsense_node.peer.job import (
        PeerJob,
        changed_peer_settings,
        export_own_model,
        save_peer_settings,
    )
    from fedsense_participant import Participant

    link, participant = Link.parse(invitation), Participant(invocation.home, PeerJob)
    given = {"host": host, "port": port, "url": url} | (
        {"east": at[0], "north": at[1]} if at else {}
    )
    changes: dict[str, object] = {key: it for key, it in given.items() if it is not None}
    place = changed_peer_settings(participant.home, link, changes)
    asks = not yes and at_a_terminal()
    folder = enrol(participant, link, data, answers, {}, asks)
    save_peer_settings(folder, place)
    take_part(invocation, participant, folder)
    if export:
        write_model(export_own_model(folder), export)
