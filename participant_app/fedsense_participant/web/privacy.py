"""The privacy budget, and who can see what in each task."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from fedsense.errors import BadInputError
from fedsense_participant.privacy.visibility import visibility_by_task
from fedsense_participant.web.context import context

routes = Blueprint("privacy", __name__)


@routes.get("/privacy")
def privacy(error: str | None = None) -> str:
    home = context().participant.home
    shown = {
        "balance": home.budget.balance(),
        "tasks": visibility_by_task(home.budget, home.tasks()),
    }
    return render_template("privacy.html", error=error, **shown)


@routes.post("/privacy")
def set_budget() -> ResponseReturnValue:
    budget, given = context().participant.home.budget, request.form["budget"].strip()
    try:
        budget.set_limit(float(given) if given else None, per_reading="per_reading" in request.form)
    except (BadInputError, ValueError):
        return privacy("give a number from 0 up, such as 8, or leave it empty")
    flash("Saved.")
    return redirect(url_for(".privacy"))
