"""An operator's tasks: watching them, steering them, and choosing who has access."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from redis import RedisError
from sqlalchemy import select

from fedsense.api import TopUp
from fedsense.errors import BadInputError
from fedsense.wire.amounts import format_amount
from fedsense.wire.records import InvalidRecordError
from fedsense_platform.db.tables import Task
from fedsense_platform.rounds import actions
from fedsense_platform.tasks.auditors import auditors_of, grant
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages.chain import from_chain
from fedsense_platform.web.pages.login import operator, require_operator
from fedsense_platform.web.pages.pagination import page_of
from fedsense_platform.web.pages.progress import read_progress

routes = Blueprint("dashboard", __name__, url_prefix="/dashboard")
routes.before_request(require_operator)


@routes.get("")
def home() -> str:
    theirs = select(Task).filter_by(operator_address=operator().address)
    with backend().db.reading() as reading:
        tasks = page_of(reading, theirs.order_by(Task.id.desc()))
    return render_template("dashboard/home.html", tasks=tasks)


@routes.get("/tasks/<id:task_id>")
def task(task_id: int) -> str:
    found = backend().task(task_id)
    return render_template(
        "dashboard/task.html",
        task=found,
        progress=read_progress(found, for_operator=True),
        online=None if found.status.is_over else online_in(task_id),
    )


@routes.post("/tasks/<id:task_id>/pause")
def pause(task_id: int) -> ResponseReturnValue:
    actions.pause(backend(), task_id)
    return _back_to(".task", task_id)


@routes.post("/tasks/<id:task_id>/resume")
def resume(task_id: int) -> ResponseReturnValue:
    actions.resume(backend(), task_id)
    return _back_to(".task", task_id)


@routes.get("/tasks/<id:task_id>/budget")
def budget(task_id: int, error: str | None = None) -> str:
    return render_template(
        "dashboard/budget.html",
        task=backend().task(task_id),
        state=from_chain(lambda ledger: ledger.task(task_id)),
        balance=from_chain(lambda ledger: ledger.balance(operator().address)),
        reward=backend().spec(task_id).settings.reward,
        epsilon=backend().spec(task_id).settings.privacy.epsilon,
        error=error,
    )


@routes.post("/tasks/<id:task_id>/top-up")
def top_up(task_id: int) -> ResponseReturnValue:
    try:
        asked = TopUp.parse({"rounds": request.form.get("rounds")})
    except InvalidRecordError as error:
        return budget(task_id, error.problems["rounds"])
    flash(f"The task now has {actions.top_up(backend(), task_id, asked.rounds).rounds:,} rounds.")
    return _back_to(".budget", task_id)


@routes.post("/tasks/<id:task_id>/stop")
def stop(task_id: int) -> ResponseReturnValue:
    actions.stop(backend(), task_id)
    return _back_to(".budget", task_id)


@routes.post("/tasks/<id:task_id>/recover")
def recover(task_id: int) -> ResponseReturnValue:
    if refund := backend().relayer().refund(task_id):
        flash(f"{format_amount(refund.escrow + refund.bond)} tokens are back in your balance.")
    else:
        flash("Nothing is free to recover yet.", "info")
    return _back_to(".budget", task_id)


@routes.route("/tasks/<id:task_id>/auditors", methods=["GET", "POST"])
def auditors(task_id: int) -> ResponseReturnValue:
    error = None
    if request.method == "POST":
        auditor, deposit = request.form.get("auditor", ""), "deposit" in request.form
        try:
            grant(backend(), task_id, auditor, deposit=deposit)
        except BadInputError as refusal:
            error = str(refusal)
        else:
            flash("The auditor is named, and can now audit the task in full.")
            return _back_to(".auditors", task_id)
    return render_template(
        "dashboard/auditors.html",
        task=backend().task(task_id),
        named=from_chain(lambda _: auditors_of(backend(), task_id)),
        error=error,
    )


def online_in(task_id: int) -> set[str] | None:
    try:
        return backend().signals.online(task_id)
    except RedisError:
        return None


def _back_to(endpoint: str, task_id: int) -> ResponseReturnValue:
    return redirect(url_for(endpoint, task_id=task_id))
