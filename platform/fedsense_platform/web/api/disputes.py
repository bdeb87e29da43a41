"""Naming auditors, and having the platform pay the gas of a dispute."""

from http import HTTPStatus

from apiflask import APIBlueprint

from fedsense import api
from fedsense.wire.messages import Receipt
from fedsense_platform.tasks import auditors, disputes
from fedsense_platform.web.api.auth import operator_auth
from fedsense_platform.web.context import backend

routes = APIBlueprint("disputing", __name__, tag="Audits and disputes")


@routes.post("/tasks/<id:task_id>/auditors")
@routes.auth_required(operator_auth)
@routes.input(api.Grant)
@routes.output(api.Granted, status_code=HTTPStatus.CREATED)
def grant(task_id: int, json_data: api.Grant) -> api.Granted:
    """Let an auditor read every update of the task. It cannot be undone."""
    return auditors.grant(backend(), task_id, json_data.auditor, deposit=json_data.deposit)


@routes.get("/tasks/<id:task_id>/auditors")
@routes.output(api.AuditorList)
def named(task_id: int) -> api.AuditorList:
    """Those who, besides the coordinator, can read each update of the task."""
    found = auditors.auditors_of(backend(), task_id)
    return api.AuditorList(auditors=[each.address for each in found])


@routes.post("/disputes")
@routes.input(Receipt)
@routes.output(api.Dispute)
def dispute(json_data: Receipt) -> api.Dispute:
    """Take the next step for a receipt that was left out, or whose round was never settled."""
    return disputes.relay_dispute(backend(), json_data)


@routes.post("/challenges")
@routes.input(api.SumChallenge)
@routes.output(api.Dispute)
def challenge(json_data: api.SumChallenge) -> api.Dispute:
    """Make a named auditor's challenge of a round's sum, or decide one that went unanswered."""
    return disputes.relay_challenge(backend(), json_data)
