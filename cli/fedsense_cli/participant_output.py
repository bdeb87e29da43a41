"""What the participant's commands say."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedsense.data.advice import DataProblem
from fedsense.errors import FedsenseError
from fedsense.files import find_home
from fedsense.wire.amounts import format_amount
from fedsense_cli.advice import advice
from fedsense_cli.options import Invocation
from fedsense_cli.output import note, table
from fedsense_participant import Participant
from fedsense_participant.consent import consent_to
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.jobs.manager import Listener
from fedsense_participant.participant import Invitation
from fedsense_participant.rewards.results import verdict_of
from fedsense_participant.storage.progress import Progress, State

_VERDICTS_SHOWN = 10


class ProgressPrinter(Listener):
    """Tells standard error what each agent does, and each verdict as it comes."""

    def __init__(self) -> None:
        self._last: dict[str, Progress] = {}
        self._told: dict[str, set[tuple[str, str | None]]] = {}

    def changed(self, folder: TaskFolder, progress: Progress) -> None:
        last = self._last.get(folder.name, Progress())
        self._last[folder.name] = progress
        lines = self._new_warnings(folder) if progress.problems != last.problems else []
        if progress.round > 0 and progress.settled > last.settled:
            lines += self._verdicts(folder, max(last.settled, progress.round - 1))
        is_routine = (last.state, progress.state) == (State.SUBMITTED, State.WAITING)
        if not is_routine and (progress.state, progress.detail) != (last.state, last.detail):
            lines.append(f"{progress.words} {progress.detail}".rstrip())
        for line in lines:
            note(f"Task {folder.offer.task}: {line}")

    def alert(self, folder: TaskFolder, message: str) -> None:
        note(f"Task {folder.offer.task}: Alert: {message}")

    def _new_warnings(self, folder: TaskFolder) -> list[str]:
        """A problem's dates grow with a live sensor's readings, and it is told only once."""
        problems, told = folder.problems(), self._told.get(folder.name, set())
        self._told[folder.name] = {(each.kind, each.column) for each in problems}
        new = [each for each in problems if (each.kind, each.column) not in told]
        return advice(new, data_command(folder.name, folder.home))

    def _verdicts(self, folder: TaskFolder, after: int) -> list[str]:
        with suppress(FedsenseError):
            assignments = folder.platform().assignments(folder.offer.task, folder.address, after)
            verdicts = [verdict_of(each) for each in assignments]
            lines = [
                f"Round {it.round}: {it.advice} Pay: {format_amount(it.pay)}." for it in verdicts
            ]
            if any(each.points_to_data for each in verdicts):
                command = data_command(folder.name, folder.home)
                lines += advice(folder.problems(), command) or [
                    f"To see how your data is read: {command}"
                ]
            return lines
        return []


def data_command(task: str, participant_folder: Path) -> str:
    """The command that changes how a joined task's data is read."""
    home = participant_folder.parent
    named = [] if home == find_home() else ["--home", str(home)]
    return shlex.join(["fedsense", "participant", "data", task, *named])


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
    text = "\n\n".join(describe(each, home.path) for each in tasks)
    text = text or "No tasks yet. Join one with `fedsense join URL`."
    invocation.result(known | {"tasks": tasks}, text)


def describe(status: dict[str, Any], participant_folder: Path) -> str:
    progress = Progress.parse({key: status[key] for key in ("state", "round")})
    windows = "" if status["windows"] is None else f", {status['windows']:,} usable windows"
    sent = f", {status['bytes_sent']:,} bytes in all" if status["bytes_sent"] else ""
    rows = [
        ("State", f"{progress.words} {status['detail']}"),
        ("Data", status["data"] + windows),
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
    facts = table([f"Task {status['id']}", f"{status['name']}, at {status['platform']}"], rows)
    problems = map(DataProblem.parse, status["advice"])
    return "\n".join([facts, *advice(problems, data_command(status["id"], participant_folder))])
