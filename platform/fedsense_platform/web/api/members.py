"""How an operator lets people into a task, and removes them."""

from http import HTTPStatus

from apiflask import APIBlueprint, EmptySchema
from flask import request
from sqlalchemy import select

from fedsense import api
from fedsense_platform.db.tables import Invitation, Member
from fedsense_platform.rounds import removals
from fedsense_platform.tasks import invitations
from fedsense_platform.web.api.auth import operator_auth
from fedsense_platform.web.context import backend
from fedsense_platform.web.documents import check_document
from fedsense_platform.web.invitation_files import as_csv, as_qr_sheet
from fedsense_platform.web.openapi import body, described

routes = APIBlueprint("membership", __name__, tag="Operators")

_TERMS = body("application/json", api.InvitationTerms.model_json_schema()) | {"required": False}


@routes.post("/tasks/<id:task_id>/invitations")
@described(requestBody=_TERMS)
@routes.auth_required(operator_auth)
@routes.output(api.Invitation, status_code=HTTPStatus.CREATED)
def invite(task_id: int) -> api.Invitation:
    """Make an invitation link, by default for one key and 30 days. It is shown only this once."""
    check_document(given := request.get_data() or b"{}", "the request")
    terms = api.InvitationTerms.parse(given, "the invitation")
    return invitations.invite(backend(), task_id, api.InvitationBatch(**dict(terms)))[0]


@routes.post("/tasks/<id:task_id>/invitations/batch")
@routes.auth_required(operator_auth)
@routes.input(api.InvitationBatch)
@routes.output(api.NewInvitations, status_code=HTTPStatus.CREATED)
def invite_many(task_id: int, json_data: api.InvitationBatch) -> api.NewInvitations:
    """Make many invitation links, and if asked a CSV file and a page of QR codes that hold them."""
    made = invitations.invite(backend(), task_id, json_data)
    return api.NewInvitations(
        invitations=made,
        csv=as_csv(made) if json_data.csv else None,
        qr=as_qr_sheet(backend().task(task_id), made) if json_data.qr else None,
    )


@routes.get("/tasks/<id:task_id>/invitations")
@routes.auth_required(operator_auth)
@routes.output(api.InvitationList)
def list_invitations(task_id: int) -> api.InvitationList:
    """The task's invitations, without their links."""
    made = select(Invitation).filter_by(task_id=task_id).order_by(Invitation.id)
    with backend().db.reading() as session:
        return api.InvitationList(
            invitations=list(map(invitations.describe, session.scalars(made)))
        )


@routes.delete("/tasks/<id:task_id>/invitations/<id:invitation_id>")
@routes.auth_required(operator_auth)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def revoke(task_id: int, invitation_id: int) -> None:
    """Revoke an invitation. Those it has admitted stay."""
    invitations.revoke(backend(), task_id, invitation_id)


@routes.get("/tasks/<id:task_id>/members")
@routes.auth_required(operator_auth)
@routes.output(api.MemberList)
def list_members(task_id: int) -> api.MemberList:
    """Everyone who has joined, with the invitation that admitted them."""
    columns = (Member.address, Member.invitation_id.label("invitation"), Invitation.label)
    joined = select(*columns, Member.joined_at, Member.removed_at).outerjoin(Member.invitation)
    joined = joined.where(Member.task_id == task_id).order_by(Member.joined_at, Member.address)
    with backend().db.reading() as session:
        rows = session.execute(joined).mappings()
        return api.MemberList(members=[api.MemberInfo(**row) for row in rows])


@routes.delete("/tasks/<id:task_id>/members/<address>")
@routes.auth_required(operator_auth)
@routes.output(api.Removed)
def remove(task_id: int, address: str) -> api.Removed:
    """Remove a member. It keeps its pay, and any receipt that it holds is honoured."""
    return api.Removed(removed=removals.remove_member(backend(), task_id, address))


@routes.delete("/tasks/<id:task_id>/invitations/<id:invitation_id>/members")
@routes.auth_required(operator_auth)
@routes.output(api.Removed)
def remove_invited(task_id: int, invitation_id: int) -> api.Removed:
    """Revoke an invitation, and remove all whom it has admitted."""
    return api.Removed(removed=removals.remove_invited(backend(), task_id, invitation_id))
