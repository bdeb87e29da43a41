"""What the participant's commands say."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError, FedsenseError
from fedsense.wire.amounts import format_amount
from fedsense_cli.options import Invocation
from fedsense_cli.output import note, table
from fedsense_participant import Participant
from fedsense_participant.consent import consent_to
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.jobs.manager import Listener
from fedsense_participant.participant import Invitation
from fedsense_participant.rewards.standing import verdict_of
from fedsense_participant.storage.progress import Progress, State

_VERDICTS_SHOWN = 10


class ProgressPrinter(Listener):
    """Tells standard error what each agent does, and each verdict as it comes."""

    def __init__(self) -> None:
        self._last: dict[str, Progress] = {}

    def changed(self, folder: TaskFolder, progress: Progress) -> None:
        last = self._last.get(folder.name, Progress())
        self._last[folder.name] = progress
        lines = [f"Warning: {each}" for each in progress.problems if not last.problems]
        if progress.round > 0 and progress.settled > last.settled:
            lines += self._verdicts(folder, max(last.settled, progress.round - 1))
        is_routine = (last.state, progress.state) == (State.SUBMITTED, State.WAITING)
        if not is_routine and (progress.state, progress.detail) != (last.state, last.detail):
            lines.append(f"{progress.words} {progress.detail}".rstrip())
        for line in lines:
            note(f"Task {folder.offer.task}: {line}")

    def alert(self, folder: TaskFolder, message: str) -> None:
        note(f"Task {folder.offer.task}: Alert: {message}")

    def _verdicts(self, folder: TaskFolder, after: int) -> list[str]:
        with suppress(FedsenseError):
            assignments = folder.platform().assignments(folder.offer.task, folder.address, after)
            return [
                f"Round {each.round}: {each.advice} Pay: {format_amount(each.pay)}."
                for each in map(verdict_of, assignments)
            ]
        return []


@contextmanager
def hinting_at_read_option() -> Iterator[None]:
    """Adds to an error about an ambiguous file how `--read` settles it."""
    try:
        yield
    except AmbiguousInputError as error:
        raise BadInputError(f"{error}, with --read '{error.option}=ANSWER'") from None


def describe_offer(invitation: Invitation) -> str:
    settings = invitation.offer.spec.settings
    lines = [f"Task {invitation.offer.task}, {settings.name}", settings.description]
    for title, points in consent_to(invitation.offer, invitation.auditors).sections.items():
        lines += [f"\n{title}", *(f"  - {point}" for point in points)]
    return "\n".join(filter(None, lines))


def report_all(invocation: Invocation, participant: Participant) -> None:
    home = participant.home
    tasks = [participant.status(folder) for folder in home.tasks()]
    known = {"address": home.address, "payout": home.profile.payout} if home.has_key else {}
    text = "\n\n".join(map(describe, tasks)) or "No tasks yet. Join one with `fedsense join URL`."
    invocation.result(known | {"tasks": tasks}, text)


def describe(status: dict[str, Any]) -> str:
    progress = Progress.parse({key: status[key] for key in ("state", "round")})
    windows = "" if status["windows"] is None else f", {status['windows']:,} usable windows"
    sent = f", {status['bytes_sent']:,} bytes in all" if status["bytes_sent"] else ""
    rows = [
        ("State", f"{progress.words} {status['detail']}"),
        ("Data", status["data"] + windows),
        *(("Warning", problem) for problem in status["problems"]),
        ("Sent", f"{status['receipts']:,} updates{sent}"),
        ("Privacy", status["privacy"]),
        ("Receipts", f"{status['verified']:,} verified against the chain"),
        *(("Alert", alert) for alert in status["alerts"]),
    ]
    if usage := status.get("usage"):
        memory = usage["memory_bytes"] / 1e6
        rows.append(("Using", f"{usage['cpu_percent']:.0f}% of a core, {memory:,.0f} MB"))
    if "unreachable" in status:
        rows.append(("Platform", status["unreachable"]))
    else:
        earned, unclaimed = format_amount(status["earned"]), format_amount(status["unclaimed"])
        rows += [
            ("Auditors", ", ".join(status["auditors"]) or "none named"),
            ("Reputation", f"{status['reputation']['score']:.0%}"),
            ("Earnings", f"{earned} tokens from this operator, of which {unclaimed} unclaimed"),
            *(
                (f"Round {each['round']}", f"{each['advice']} Pay: {format_amount(each['pay'])}.")
                for each in status["verdicts"][-_VERDICTS_SHOWN:]
            ),
        ]
    return table([f"Task {status['id']}", f"{status['name']}, at {status['platform']}"], rows)
