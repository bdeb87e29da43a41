"""`fedsense peer`: a microgrid's part in a task with no centre."""

from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError
from fedsense_cli.commands.join import enrolled, take_part
from fedsense_cli.commands.models import export_to, write_model
from fedsense_cli.options import (
    Invocation,
    common,
    device,
    invitation_from,
    reading_answers,
)
from fedsense_cli.output import at_a_terminal

if TYPE_CHECKING:
    from fedsense_node.peer.peer import Place
    from fedsense_participant.enrolment import TaskFolder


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
    from fedsense_node.peer.job import PeerJob, place_of, set_place
    from fedsense_participant import Participant

    link, participant = Link.parse(invitation), Participant(invocation.home, PeerJob)
    given = {"host": host, "port": port, "url": url} | (
        {"east": at[0], "north": at[1]} if at else {}
    )
    known = (each for each in participant.home.tasks() if each.enrolment().task == link.task)
    before = next((place_of(it) for it in known if it.enrolment().platform == link.platform), None)
    place = _place(before, {key: value for key, value in given.items() if value is not None})
    asks = not yes and at_a_terminal()
    folder = enrolled(participant, link, data, answers, {}, asks)
    set_place(folder, place)
    take_part(invocation, participant, folder)
    if export:
        _export(folder, export)


def _place(before: "Place | None", changes: dict[str, object]) -> "Place":
    from fedsense_node.peer.peer import Place

    if before is None and "east" not in changes:
        raise BadInputError("say where this microgrid is, with --at EAST NORTH in metres")
    place = Place.parse((before.model_dump() if before else {}) | changes, "this peer")
    try:
        is_any = ip_address(place.host).is_unspecified
    except ValueError:
        is_any = not place.host
    if is_any and place.url is None:
        raise BadInputError(f"with --host {place.host}, give neighbours an address with --url")
    if place.url and not place.port:
        return place.model_copy(update={"port": int(place.url.rpartition(":")[2])})
    return place


def _export(folder: "TaskFolder", path: Path) -> None:
    from fedsense.export import ExportedModel, Provenance
    from fedsense.wire.model import Model
    from fedsense_participant.training.model_choice import OWN_MODEL

    offer, kept = folder.offer, folder.path / OWN_MODEL
    if not kept.exists():
        raise BadInputError("this peer has finished no round, so it has no model to export")
    model = Model.from_bytes(kept.read_bytes(), offer.spec.sizes)
    provenance = Provenance(**offer.domain.model_dump(), task=offer.task)
    write_model(ExportedModel.of(offer.spec, model, provenance), path)
