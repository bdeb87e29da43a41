"""The public record of tasks and rounds, and the button that audits it."""

from eth_utils.address import to_checksum_address
from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select

from fedsense.errors import NotFoundError
from fedsense_auditor import Check
from fedsense_platform.db.tables import Assignment, Phase, Publication, Removal, Round, Task
from fedsense_platform.tasks.invitations import platform_url
from fedsense_platform.tasks.members import removed_in
from fedsense_platform.web.context import audits, backend
from fedsense_platform.web.pages.chain import from_chain
from fedsense_platform.web.pages.pagination import page_of
from fedsense_platform.web.pages.progress import REFUSALS, read_progress

routes = Blueprint("explorer", __name__, url_prefix="/explorer")


@routes.get("")
def home() -> str:
    with backend().db.reading() as session:
        tasks = page_of(session, select(Task).order_by(Task.id.desc()))
    return render_template("explorer/home.html", tasks=tasks)


@routes.get("/contracts")
def contracts() -> str:
    named = {
        "Ledger": backend().domain.contract,
        "Reward token": from_chain(lambda ledger: ledger.token),
        "Coordinator": backend().coordinator.address,
    }
    addresses = {name: to_checksum_address(each) for name, each in named.items() if each}
    return render_template("explorer/contracts.html", platform=backend(), addresses=addresses)


@routes.get("/tasks/<id:task_id>")
def task(task_id: int) -> str:
    found = backend().task(task_id)
    progress = read_progress(found, for_operator=False)
    by_round = select(Removal.round, func.count()).filter_by(task_id=task_id)
    with backend().db.reading() as session:
        removals = session.execute(by_round.group_by(Removal.round).order_by(Removal.round)).all()
    return render_template("explorer/task.html", task=found, progress=progress, removals=removals)


@routes.get("/tasks/<id:task_id>/rounds")
def rounds(task_id: int) -> str:
    found = backend().task(task_id)
    settled = select(Round).filter_by(task_id=task_id, phase=Phase.SETTLED)
    with backend().db.reading() as session:
        return render_template(
            "explorer/rounds.html",
            task=found,
            rounds=page_of(session, settled.order_by(Round.number.desc()), found.settled),
            publication=session.get_one(Publication, found.spec),
        )


@routes.get("/tasks/<id:task_id>/rounds/<id:number>")
def one_round(task_id: int, number: int) -> str:
    found, settled = backend().task(task_id), settled_round(task_id, number)
    assignments = select(Assignment).filter_by(task_id=task_id, round=number)
    refused_first = func.coalesce(Assignment.reason.in_(REFUSALS), False).desc()
    with backend().db.reading() as session:
        return render_template(
            "explorer/round.html",
            task=found,
            round=settled,
            assignments=page_of(
                session, assignments.order_by(refused_first, Assignment.address), settled.selected
            ),
            publication=session.get_one(Publication, found.spec),
            removed=removed_in(session, task_id, number),
        )


@routes.get("/tasks/<id:task_id>/audit")
def audit(task_id: int) -> str:
    return render_template(
        "explorer/audit.html",
        task=backend().task(task_id),
        run=audits().latest(task_id),
        checks=Check,
        url=platform_url(backend()),
    )


@routes.post("/tasks/<id:task_id>/audit")
def verify(task_id: int) -> ResponseReturnValue:
    audits().ask(backend().task(task_id))
    return redirect(url_for(".audit", task_id=task_id))


def settled_round(task_id: int, number: int) -> Round:
    with backend().db.reading() as session:
        found = session.get(Round, (task_id, number))
    if found is None or found.phase != Phase.SETTLED:
        raise NotFoundError(f"task {task_id} has no settled round {number}")
    return found
