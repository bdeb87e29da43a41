"""The home's limits, and a participant's own terms for each task."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from fedsense.round.methods import Methods
from fedsense.wire.records import InvalidRecordError
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.jobs.resource_limits import Limits, ResourceLimiter
from fedsense_participant.rewards.bid import Question, questions, read_bid, set_bid
from fedsense_participant.web.context import context

routes = Blueprint("limits", __name__)

_LIMITS = {name: field for name, field in Limits.model_fields.items() if field.title}


@routes.route("/limits", methods=["GET", "POST"])
def limits() -> ResponseReturnValue:
    limiter, problems = ResourceLimiter(context().participant.home.path), {}
    if request.method == "POST":
        try:
            limiter.change({name: request.form.get(name, "") for name in _LIMITS})
        except InvalidRecordError as error:
            problems = error.problems
        else:
            flash("Saved. A round that has begun is finished first.")
            return redirect(url_for(".limits"))
    kept = limiter.limits.model_dump(exclude_none=True)
    asked = [
        Question(name, field.title or "", field.description or "", str(kept.get(name, "")))
        for name, field in _LIMITS.items()
    ]
    used = limiter.bytes_today()
    return render_template("limits.html", questions=asked, problems=problems, used=used)


@routes.route("/tasks/<name>/terms", methods=["GET", "POST"])
def terms(name: str) -> ResponseReturnValue:
    folder, problems = context().participant.home.task(name), {}
    if request.method == "POST" and not (problems := save_bid(folder, folder.offer.methods)):
        context().jobs.refresh()
        flash("Saved. Your terms hold from the next round.")
        return redirect(url_for("tasks.task", name=name))
    return render_template("own_terms.html", folder=folder, problems=problems)


@routes.app_template_global()
def own_terms(folder: TaskFolder, methods: Methods) -> list[Question]:
    return questions(methods, read_bid(folder))


def save_bid(folder: TaskFolder, methods: Methods) -> dict[str, str]:
    """From the request's form. Gives what is wrong with each answer, if anything."""
    names = [each.name for each in own_terms(folder, methods) if each.name in request.form]
    try:
        set_bid(folder, methods, {name: request.form[name] for name in names})
    except InvalidRecordError as error:
        return error.problems
    return {}
