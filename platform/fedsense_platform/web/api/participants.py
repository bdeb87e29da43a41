"""What a participant's agent does."""

from contextlib import suppress
from http import HTTPStatus
from time import monotonic, time
from typing import cast

from apiflask import APIBlueprint, EmptySchema, FileSchema
from flask import Response, request

from fedsense import api
from fedsense.errors import BadInputError, ForbiddenError
from fedsense.topologies import model_file_bytes
from fedsense.wire.messages import Receipt, Submission
from fedsense.wire.signatures import Claim
from fedsense_chain.errors import UnavailableError
from fedsense_platform.recovery import recall
from fedsense_platform.rounds import inbox, mask_groups
from fedsense_platform.tasks import invitations, members
from fedsense_platform.tasks.claims import relay_claim
from fedsense_platform.web.api.auth import member_auth
from fedsense_platform.web.context import backend, status_cache
from fedsense_platform.web.openapi import BYTES, OCTETS, body, described
from fedsense_platform.web.status_cache import TaskSnapshot

routes = APIBlueprint("participating", __name__, tag="Participants")

_SUBMISSION = {
    "name": api.SUBMISSION_HEADER,
    "in": "header",
    "required": True,
    "content": {"application/json": {"schema": Submission.model_json_schema()}},
}
_RECEIPT = {
    "name": api.RECEIPT_HEADER,
    "in": "header",
    "description": "The receipt as JSON, exactly as it was given.",
    "schema": {"type": "string"},
}


@routes.post("/tasks/<id:task_id>/admission")
@routes.input(api.InvitationCheck)
@routes.output(api.Admission)
def admission(task_id: int, json_data: api.InvitationCheck) -> api.Admission:
    """Ask whether a link would admit a new key, without using it."""
    return api.Admission(refusal=invitations.check(backend(), task_id, json_data.invitation))


@routes.post("/tasks/<id:task_id>/session")
@routes.input(api.JoinRequest)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def join(task_id: int, json_data: api.JoinRequest) -> None:
    """Join a task, or come back to it."""
    members.join(backend(), task_id, json_data)


@routes.delete("/tasks/<id:task_id>/session")
@routes.auth_required(member_auth)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def leave(task_id: int) -> None:
    """Stop being selected. Coming back needs no new invitation."""
    members.leave(backend(), task_id, _member())
    inbox.pass_round(backend(), task_id, _member())


@routes.post("/tasks/<id:task_id>/pass")
@routes.auth_required(member_auth)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def pass_round(task_id: int) -> None:
    """Tell the open round not to wait for an update."""
    inbox.pass_round(backend(), task_id, _member())


@routes.get("/tasks/<id:task_id>/turn", endpoint="turn")
@routes.auth_required(member_auth)
@routes.input(api.RoundStatusQuery, location="query")
@routes.output(api.RoundStatus)
def round_status(task_id: int, query_data: api.RoundStatusQuery) -> api.RoundStatus:
    """Wait until a round opens or settles. Asking is what counts as being online."""
    return _next_status(task_id, query_data)


@routes.get("/tasks/<id:task_id>/turn/model", endpoint="turn_with_model")
@routes.auth_required(member_auth)
@routes.input(api.RoundStatusQuery, location="query")
@routes.output(FileSchema(**BYTES), content_type=OCTETS)
def round_status_with_model(task_id: int, query_data: api.RoundStatusQuery) -> Response:
    """The round's status as a line of JSON. If the round is new, a model of up to 1 MiB follows."""
    status = _next_status(task_id, query_data)
    is_new = status.asked and status.opened > query_data.opened
    is_small = model_file_bytes(backend().spec(task_id)) <= api.SMALL_MODEL_BYTES
    model = b""
    # An agent that must ask for a lost model misses one round, and hears of the next.
    with suppress(UnavailableError):
        model = backend().objects.get(status.model) if is_new and is_small else b""
    return Response(status.to_bytes() + b"\n" + model, mimetype=OCTETS)


@routes.post("/tasks/<id:task_id>/updates")
@described(requestBody=body(OCTETS, BYTES), parameters=[_SUBMISSION])
@routes.auth_required(member_auth)
@routes.output(Receipt)
def submit(task_id: int) -> Receipt:
    """Send a sealed update as the body, with its signed submission in `Fedsense-Submission`."""
    header = request.headers.get(api.SUBMISSION_HEADER, "")
    submission = Submission.parse(header.encode(), f"the {api.SUBMISSION_HEADER} header")
    if (submission.task, submission.author) != (task_id, _member()):
        raise ForbiddenError("the submission is for another task or author than this session")
    # An update that bypassed its edge, or had another mask group, would spoil the round's report.
    if not backend().methods(task_id).uploads.direct:
        raise ForbiddenError(f"task {task_id} takes updates only through its edges")
    expected = request.max_content_length = backend().methods(task_id).uploads.upload_bytes
    if request.content_length != expected:
        raise BadInputError(
            f"this task's updates are {expected:,} bytes, not {request.content_length or 0:,}"
        )
    mask_groups.expect_own_group(backend(), submission)
    began_at, sealed = monotonic(), request.get_data()
    return inbox.receive(backend(), submission, sealed, monotonic() - began_at)


@routes.post("/tasks/<id:task_id>/recall")
@described(requestBody=body(OCTETS, BYTES), parameters=[_RECEIPT])
@routes.auth_required(member_auth)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def answer_recall(task_id: int) -> None:
    """After a restore, hand back the open round's receipt with its sealed update, or neither."""
    header, subject = request.headers.get(api.RECEIPT_HEADER), f"the {api.RECEIPT_HEADER} header"
    receipt = Receipt.parse(header.encode(), subject) if header else None
    request.max_content_length = backend().methods(task_id).uploads.upload_bytes
    recall.answer(backend(), task_id, _member(), receipt, request.get_data())


@routes.post("/claims")
@routes.input(Claim)
@routes.output(api.Claimed)
def claim(json_data: Claim) -> api.Claimed:
    """Have the platform pay the gas of a signed claim."""
    return api.Claimed(amount=relay_claim(backend(), json_data))


def _next_status(task_id: int, query: api.RoundStatusQuery) -> api.RoundStatus:
    def is_news(now: TaskSnapshot) -> bool:
        # A removed member's wait ends, so that its next request tells it.
        return now.opened > query.opened or now.settled > query.settled or member in now.removed

    signals, member = backend().signals, _member()
    signals.mark_online(task_id, member)
    if status_cache().wait(task_id, is_news, 0).status in (
        api.TaskStatus.WAITING,
        api.TaskStatus.STALLED,
    ):
        signals.queue_advance(task_id)
    now = status_cache().wait(task_id, is_news, query.wait)
    return api.RoundStatus(
        status=now.status,
        opened=now.opened,
        settled=now.settled,
        asked=member in now.selected,
        model=now.model,
        model_root=now.model_root,
        seconds_left=max(now.deadline_at - time(), 0),
        assured=now.assured,
        recall=now.recall,
    )


def _member() -> str:
    return cast(str, member_auth.current_user)
