"""The tasks that a home has joined: how each is going, and steering it."""

from dataclasses import dataclass

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from fedsense.api import Dispute
from fedsense_participant.consent import consent_to
from fedsense_participant.enrolment import Enrolment, Intent, TaskFolder
from fedsense_participant.jobs.resource_usage import usage_of
from fedsense_participant.participant import PlatformAccount
from fedsense_participant.rewards import disputes
from fedsense_participant.rewards.results import TaskResults, read_results
from fedsense_participant.storage.progress import Progress, State
from fedsense_participant.training.fine_tuning import is_fine_tuning, set_fine_tuning
from fedsense_participant.training.predictions import Predictions, predict_own
from fedsense_participant.verification import CheckedReceipt, Verification
from fedsense_participant.web.account import claim_from
from fedsense_participant.web.answers import with_remedy
from fedsense_participant.web.background import Latest
from fedsense_participant.web.context import Setup, context
from fedsense_ui import Chart, Line

routes = Blueprint("tasks", __name__)

_ROUNDS_PER_PAGE = 12
_MOST_ALARMS = 5
_WINDOWS_PREDICTED = 168


@dataclass(frozen=True)
class JoinedTask:
    folder: TaskFolder
    enrolment: Enrolment
    progress: Progress
    verification: Verification
    results: Latest[TaskResults]


@routes.get("/")
def overview(link: str = "", link_error: str | None = None) -> str:
    joined = [_joined(folder, patience=0.2) for folder in context().participant.home.tasks()]
    joined.sort(key=lambda each: (not each.enrolment.is_active, -each.enrolment.task))
    return render_template("overview.html", joined=joined, link=link, link_error=link_error)


@routes.get("/tasks/<name>")
def task(name: str) -> str:
    joined = _joined(_folder(name), patience=0.5)
    results, progress = joined.results.value, joined.progress
    verdicts = results.verdicts[::-1] if results else []
    skipped = max(request.args.get("skip", 0, type=int), 0)
    auditors = results.auditors if results else joined.enrolment.auditors
    predictions = _predictions(joined)
    return render_template(
        "task.html",
        joined=joined,
        problems=joined.folder.problems(),
        usage=usage_of(progress.pid),
        verdicts=verdicts[skipped : skipped + _ROUNDS_PER_PAGE],
        newer=max(skipped - _ROUNDS_PER_PAGE, 0) if skipped else None,
        older=skipped + _ROUNDS_PER_PAGE if skipped + _ROUNDS_PER_PAGE < len(verdicts) else None,
        checked={each.round: each for each in joined.verification.receipts},
        alarms=_alarms(joined),
        consent=consent_to(joined.folder.offer, auditors),
        new_auditors=[each for each in auditors if each not in joined.enrolment.auditors],
        predictions=predictions,
        is_fine_tuning=is_fine_tuning(joined.folder),
        forecast=_forecast(predictions.value),
    )


@routes.post("/tasks/<name>/<any('take-part', pause, leave):intent>")
def steer(name: str, intent: str) -> ResponseReturnValue:
    context().participant.set_intent(_folder(name), Intent(intent))
    context().jobs.refresh()
    return redirect(url_for(".task", name=name))


@routes.post("/tasks/<name>/fine-tune/<any(on, off):state>")
def fine_tune(name: str, state: str) -> ResponseReturnValue:
    set_fine_tuning(_folder(name), on=state == "on")
    context().background.forget("predictions")
    return redirect(url_for(".task", name=name, _anchor="predictions"))


@routes.post("/tasks/<name>/data")
def change_data(name: str) -> ResponseReturnValue:
    folder = _folder(name)
    kept = folder.enrolment()
    setup = Setup(kept.link, folder=folder, agreed=True, data=kept.data, options=kept.options)
    return redirect(url_for("data_picker.review", setup_id=context().begin(setup).id))


@routes.post("/tasks/<name>/remedy")
def remedy(name: str) -> ResponseReturnValue:
    folder = _folder(name)
    folder.change(options=with_remedy(folder.enrolment().options, request.form))
    context().jobs.refresh()
    flash("Saved. Your data is being read again. “Check or change” can undo it.")
    return redirect(url_for(".task", name=name))


@routes.post("/tasks/<name>/claim")
def claim(name: str) -> ResponseReturnValue:
    folder = _folder(name)
    claim_from([PlatformAccount(folder.platform(), (folder.offer.operator,))])
    return redirect(url_for(".task", name=name))


@routes.post("/tasks/<name>/disputes/<int:number>")
def dispute(name: str, number: int) -> ResponseReturnValue:
    folder, signer = _folder(name), context().participant.home.signer
    found = disputes.dispute(folder.platform(), signer, folder.receipts, number)
    flash(f"The dispute of round {number} stands as {found.stage}.", "info")
    context().background.forget("money")
    return redirect(url_for(".task", name=name))


def _folder(name: str) -> TaskFolder:
    return context().participant.home.task(name)


def _joined(folder: TaskFolder, patience: float) -> JoinedTask:
    kept, progress = folder.enrolment(), folder.progress()
    results = context().background.get(
        ("money", folder.path),
        lambda: read_results(folder.platform(), kept, folder.address),
        version=(progress.settled, kept.revision, progress.state == State.WAITING),
        patience=patience,
    )
    return JoinedTask(folder, kept, progress, folder.verification(), results)


def _alarms(joined: JoinedTask) -> list[tuple[CheckedReceipt, Dispute | None]]:
    """The latest receipts that failed their check, each with its dispute if one has begun."""
    folder = joined.folder

    def so_far(number: int) -> Dispute | None:
        return (
            context()
            .background.get(
                ("money", folder.path, number),
                lambda: disputes.dispute_so_far(folder.platform(), folder.receipts, number),
            )
            .value
        )

    failed = [each for each in joined.verification.receipts if each.fate.is_alarming]
    return [
        (each, so_far(each.round) if each.fate.can_be_disputed else None)
        for each in failed[-_MOST_ALARMS:]
    ]


def _predictions(joined: JoinedTask) -> Latest[Predictions]:
    results, kept = joined.results.value, joined.enrolment
    if results is None or not results.task.completed:
        return Latest()
    return context().background.get(
        ("predictions", joined.folder.path),
        lambda: predict_own(joined.folder, _WINDOWS_PREDICTED),
        version=(results.task.model, kept.revision, is_fine_tuning(joined.folder)),
        fresh_for=300,
        patience=0.2,
    )


def _forecast(found: Predictions | None) -> Chart | None:
    """None for labels, which are listed instead."""
    if found is None or isinstance(found.predicted[0], str):
        return None
    lines = {"Predicted": found.predicted, "Your readings": found.actual}
    numbers = {
        label: [value if isinstance(value, float) else None for value in values]
        for label, values in lines.items()
    }
    return Chart.of_file(
        found.at, [Line(label, values) for label, values in numbers.items()], "Window"
    )
