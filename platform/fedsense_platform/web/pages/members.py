"""The dashboard's pages of invitations and of members."""

from typing import Any

from flask import Blueprint, Response, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import InstrumentedAttribute, contains_eager

from fedsense import api
from fedsense.errors import NotFoundError
from fedsense.wire.records import InvalidRecordError
from fedsense_client import Link
from fedsense_platform.db.accounts import new_token
from fedsense_platform.db.tables import Invitation, Member
from fedsense_platform.rounds import removals
from fedsense_platform.tasks import invitations as links
from fedsense_platform.web.context import backend
from fedsense_platform.web.invitation_files import as_csv, as_qr_sheet
from fedsense_platform.web.pages.dashboard import online_in
from fedsense_platform.web.pages.downloads import attachment, csv_attachment
from fedsense_platform.web.pages.login import require_operator
from fedsense_platform.web.pages.pagination import page_of

routes = Blueprint("members", __name__, url_prefix="/dashboard/tasks/<id:task_id>")
routes.before_request(require_operator)

# The database cannot show a link again, so the browser's cookie holds the latest ones' seed.
_LATEST = "latest-invitations"


@routes.get("/invitations")
def invitations(task_id: int, errors: dict[str, str] | None = None) -> str:
    made = select(Invitation).filter_by(task_id=task_id).order_by(Invitation.id.desc())
    staying = select(Member.invitation_id, func.count()).filter_by(task_id=task_id, removed_at=None)
    with backend().db.reading() as reading:
        return render_template(
            "dashboard/invitations.html",
            task=backend().task(task_id),
            is_open=backend().spec(task_id).settings.open,
            open_url=links.join_url(backend(), task_id),
            is_local=Link.parse(backend().settings.url).is_local,
            invitations=page_of(reading, made.where(_matches(Invitation.label))),
            staying=dict(reading.execute(staying.group_by(Member.invitation_id)).tuples().all()),
            latest=_latest(task_id),
            errors=errors or {},
        )


@routes.post("/invitations")
def invite(task_id: int) -> ResponseReturnValue:
    typed = ("count", "label", "uses", "expires_in")
    given: dict[str, Any] = {name: request.form[name] for name in typed if request.form.get(name)}
    given["labels"] = api.labels_in(request.form.get("labels", "")) or None
    if "many" in request.form and not (given["labels"] or "count" in given):
        return invitations(task_id, {"count": "say how many, or list their labels"})
    try:
        asked = api.InvitationBatch.parse(given)
    except InvalidRecordError as error:
        return invitations(task_id, _by_field(error.problems))
    made = links.invite(backend(), task_id, asked, seed := new_token())
    session[_LATEST] = [task_id, seed, len(made)]
    return redirect(url_for(".invitations", task_id=task_id))


@routes.get("/invitations/latest.<any(csv, html):suffix>")
def download(task_id: int, suffix: str) -> Response:
    if not (made := _latest(task_id)):
        raise NotFoundError("those links can no longer be shown: make new ones")
    name = f"task-{task_id}-invitations-{made[0].id}-{made[-1].id}.{suffix}"
    if suffix == "csv":
        return csv_attachment(name, as_csv(made))
    return attachment(name, "text/html", as_qr_sheet(backend().task(task_id), made))


@routes.post("/invitations/hide")
def hide(task_id: int) -> ResponseReturnValue:
    session.pop(_LATEST, None)
    return redirect(url_for(".invitations", task_id=task_id))


@routes.post("/invitations/<id:invitation_id>/revoke")
def revoke(task_id: int, invitation_id: int) -> ResponseReturnValue:
    links.revoke(backend(), task_id, invitation_id)
    flash("The link admits nobody else. Those who have joined stay.")
    return _back_to(".invitations", task_id)


@routes.post("/invitations/<id:invitation_id>/remove")
def remove_invited(task_id: int, invitation_id: int) -> ResponseReturnValue:
    count = len(removals.remove_invited(backend(), task_id, invitation_id))
    flash(f"The link is revoked, and {count:,} member{' is' if count == 1 else 's are'} removed.")
    return _back_to(".invitations", task_id)


@routes.get("/members")
def members(task_id: int) -> str:
    joined = select(Member).outerjoin(Member.invitation).options(contains_eager(Member.invitation))
    joined = joined.where(Member.task_id == task_id)
    joined = joined.where(_matches(Member.address) | _matches(Invitation.label))
    if number := request.args.get("invitation", type=int):
        joined = joined.where(Member.invitation_id == max(min(number, 2**31 - 1), 0))
    with backend().db.reading() as reading:
        return render_template(
            "dashboard/members.html",
            task=backend().task(task_id),
            is_open=backend().spec(task_id).settings.open,
            members=page_of(reading, joined.order_by(Member.joined_at.desc(), Member.address)),
            online=online_in(task_id) or (),
            invitation=number,
        )


@routes.post("/members/<address>/remove")
def remove(task_id: int, address: str) -> ResponseReturnValue:
    removals.remove_member(backend(), task_id, address)
    flash("The member is removed. Only an invitation that you make from now on admits it again.")
    return _back_to(".members", task_id)


def _latest(task_id: int) -> list[api.Invitation]:
    of_task, seed, count = session.get(_LATEST, (None, "", 0))
    return links.made_from(backend(), task_id, seed, count) if of_task == task_id else []


def _matches(column: InstrumentedAttribute[str]) -> ColumnElement[bool]:
    # PostgreSQL refuses text that holds a NUL.
    asked = request.args.get("q", "").strip().replace("\0", "")
    return column.icontains(asked, autoescape=True)


def _by_field(problems: dict[str, str]) -> dict[str, str]:
    """A problem with one of the labels, or with the form as a whole, is shown under the list."""
    found = {}
    for key, problem in problems.items():
        name, _, index = key.partition(".")
        found[name or "labels"] = f"label {int(index) + 1}: {problem}" if index else problem
    return found


def _back_to(endpoint: str, task_id: int) -> ResponseReturnValue:
    """To the same page of the same search."""
    kept: dict[str, Any] = {key: request.args.get(key) for key in ("q", "page", "invitation")}
    return redirect(url_for(endpoint, task_id=task_id, **kept))
