"""`fedsense join`: the participant's web app, or its agent alone."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError
from fedsense_cli.advice import advice, hinting_at_read_option
from fedsense_cli.commands.participant_limits import bid_options
from fedsense_cli.options import (
    Invocation,
    common,
    device,
    invitation_from,
    reading_answers,
    with_answers,
)
from fedsense_cli.output import at_a_terminal, note

if TYPE_CHECKING:
    from fedsense.spec.data import ReadOptions
    from fedsense_client import Link
    from fedsense_participant import Participant
    from fedsense_participant.enrolment import TaskFolder
    from fedsense_participant.participant import Invitation


@click.command()
@click.argument("url", required=False, callback=invitation_from)
@click.option("--data", type=click.Path(path_type=Path), help="Your file or folder of readings.")
@reading_answers
@click.option("--headless", is_flag=True, help="Take part without the web app.")
@click.option("--yes", is_flag=True, help="At a terminal, do not stop to ask.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The web app's port.")
@click.option("--no-browser", is_flag=True, help="Print the web app's address, but do not open it.")
@bid_options
@device
@common
def join(
    invocation: Invocation,
    url: str | None,
    data: Path | None,
    answers: tuple[str, ...],
    headless: bool,
    yes: bool,
    port: int,
    no_browser: bool,
    terms: dict[str, str],
) -> None:
    """Take part in a task. URL is an invitation, or a platform's address.

    With - for URL it is read from standard input, where other users cannot see it.
    Without a URL, the tasks that this home has joined are taken up again.
    """
    from fedsense_client import Link

    link = Link.parse(url) if url else None
    if (data and not link) or (answers and not data):
        raise BadInputError("--read goes with --data, and --data with the URL of a task")
    if terms and not (link and headless):
        raise BadInputError("terms go with a URL and --headless. The web app asks for them itself")
    if data and not data.expanduser().exists():
        raise BadInputError(f"there is no file or folder {data}")
    from fedsense_participant import Participant

    participant = Participant(invocation.home)
    if not headless:
        _serve_app(invocation, participant, link, data, answers, port, browse=not no_browser)
    elif link is None:
        _resume_all(invocation, participant)
    else:
        asks = not yes and at_a_terminal()
        take_part(invocation, participant, enrol(participant, link, data, answers, terms, asks))


def _serve_app(
    invocation: Invocation,
    participant: "Participant",
    link: "Link | None",
    data: Path | None,
    answers: tuple[str, ...],
    port: int,
    *,
    browse: bool,
) -> None:
    from fedsense.spec.data import ReadOptions
    from fedsense_cli.participant_output import ProgressPrinter
    from fedsense_participant.web.join import landing
    from fedsense_participant.web.server import serving

    options = with_answers(ReadOptions(), answers)
    if link:
        participant.expect_admission(link)
    with suppress(KeyboardInterrupt), serving(participant, port, ProgressPrinter()) as app:
        page = landing(app.context, link, data, options) if link else "/"
        address = app.url(page)
        text = f"The participant app is at {address}\nIt takes part until you press Ctrl-C."
        invocation.result({"url": address, "address": participant.home.address}, text)
        if browse:
            app.open_in_browser(page)
        signal.pause()


def _resume_all(invocation: Invocation, participant: "Participant") -> None:
    from fedsense_cli.participant_output import ProgressPrinter, report_all
    from fedsense_participant.jobs.manager import JobManager

    active = sum(folder.enrolment().is_active for folder in participant.home.tasks())
    note(f"Taking up {active} task(s), and any that this home joins later. Ctrl-C stops.")
    with suppress(KeyboardInterrupt), JobManager(participant.home, listener=ProgressPrinter()):
        signal.pause()
    report_all(invocation, participant)


def take_part(invocation: Invocation, participant: "Participant", folder: "TaskFolder") -> None:
    from fedsense_cli.participant_output import ProgressPrinter, describe

    if folder.is_running():
        note("Another process of this home is running the task. Waiting for it to end.")
    with suppress(KeyboardInterrupt):
        participant.take_part(folder, ProgressPrinter())
    status = participant.status(folder)
    invocation.result(status, lambda: describe(status, participant.home.path))


def enrol(
    participant: "Participant",
    link: "Link",
    data: Path | None,
    answers: tuple[str, ...],
    terms: dict[str, str],
    asks: bool,
) -> "TaskFolder":
    from fedsense.spec.data import ReadOptions
    from fedsense_participant.rewards.bid import set_bid

    folder, invitation = participant.find_task(link, data)
    set_bid(folder, (invitation or folder).offer.methods, terms)
    if invitation and not folder.exists():
        if data is None:
            raise BadInputError("name your file or folder of readings with --data")
        return _enrol_with_consent(
            participant, invitation, data, with_answers(ReadOptions(), answers), asks
        )
    with hinting_at_read_option():
        participant.return_to(folder, invitation, data, lambda kept: with_answers(kept, answers))
    return folder


def _enrol_with_consent(
    participant: "Participant",
    invitation: "Invitation",
    data: Path,
    options: "ReadOptions",
    asks: bool,
) -> "TaskFolder":
    from fedsense_cli.participant_output import describe_offer
    from fedsense_participant.training.readings import read_readings

    with hinting_at_read_option():
        readings = read_readings(invitation.offer.spec, data.expanduser(), options)
    note(describe_offer(invitation))
    note(f"\n{data} has {readings.windows:,} usable windows.")
    for each in readings.notes:
        note(each)
    if asks:
        for text in advice(readings.problems):
            note(text)
        click.confirm("Join on these terms?", default=True, abort=True, err=True)
    return participant.enrol(invitation, data, options)
