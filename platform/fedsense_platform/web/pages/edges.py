"""The dashboard's page of a task's edges."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import func, select

from fedsense.errors import BadInputError
from fedsense.round.edge_reports import EdgeReport
from fedsense_platform.db.tables import Member
from fedsense_platform.tasks import edges
from fedsense_platform.tasks.invitations import platform_url
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages.login import require_operator

routes = Blueprint("edge_pages", __name__, url_prefix="/dashboard")
routes.before_request(require_operator)


@routes.app_template_global()
def has_edges(task_id: int) -> bool:
    return not backend().methods(task_id).uploads.direct


@routes.route("/tasks/<id:task_id>/edges", methods=["GET", "POST"])
def listed(task_id: int) -> ResponseReturnValue:
    edges.edge_uploads(backend(), task_id)
    error = None
    if request.method == "POST":
        try:
            edges.name_edge(backend(), task_id, request.form.get("edge", ""))
        except BadInputError as refusal:
            error = str(refusal)
        else:
            flash("The edge is named. Start it, and participants near it will find it.")
            return redirect(url_for(".listed", task_id=task_id))
    near = select(Member.edge, func.count()).filter_by(task_id=task_id).group_by(Member.edge)
    with backend().db.reading() as session:
        people = {address: count for address, count in session.execute(near)}  # noqa: C416
    named = [
        (edge, people.get(edge.address, 0), EdgeReport.parse(edge.report) if edge.report else None)
        for edge in edges.all_edges(backend(), task_id)
    ]
    task, url = backend().task(task_id), platform_url(backend())
    return render_template("dashboard/edges.html", task=task, named=named, url=url, error=error)


@routes.post("/tasks/<id:task_id>/edges/<address>/dismiss")
def dismiss(task_id: int, address: str) -> ResponseReturnValue:
    edges.dismiss(backend(), task_id, address)
    flash("The edge is dismissed. Its participants will move to another.")
    return redirect(url_for(".listed", task_id=task_id))
