"""What edges ask of the platform, and what operators and participants do about edges."""

from http import HTTPStatus

from apiflask import APIBlueprint, EmptySchema, HTTPTokenAuth
from flask import request

from fedsense import api
from fedsense.errors import ForbiddenError
from fedsense.limits import LIMITS
from fedsense.topologies.edges.messages import (
    Attachment,
    Delivery,
    EdgeList,
    EdgeSession,
    EdgeStatus,
    NamedEdge,
    PartialAggregate,
    Receipts,
    Start,
    largest_partial_bytes,
)
from fedsense.wire.encryption import SEAL_BYTES
from fedsense_platform.rounds import partial_aggregates
from fedsense_platform.tasks import edges
from fedsense_platform.web.api.auth import member_auth, operator_auth, receipt_holder_auth
from fedsense_platform.web.context import backend, status_cache
from fedsense_platform.web.openapi import BYTES, body, described
from fedsense_platform.web.status_cache import TaskSnapshot

routes = APIBlueprint("edges", __name__, tag="Edges")

edge_auth = HTTPTokenAuth(name="EdgeToken", description="The token of an edge's session.")


def _edge_with(token: str) -> str:
    return edges.edge_with_token(backend(), (request.view_args or {})["task_id"], token)


edge_auth.verify_token(_edge_with)


@routes.post("/tasks/<id:task_id>/edges")
@routes.auth_required(operator_auth)
@routes.input(NamedEdge)
@routes.output(api.Granted, status_code=HTTPStatus.CREATED)
def name(task_id: int, json_data: NamedEdge) -> api.Granted:
    """Name an edge. Like an auditor, it gets the task's key for good."""
    return edges.name_edge(backend(), task_id, json_data.id)


@routes.delete("/tasks/<id:task_id>/edges/<address>")
@routes.auth_required(operator_auth)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def dismiss(task_id: int, address: str) -> None:
    """Take nothing more from an edge. Its participants move."""
    edges.dismiss(backend(), task_id, address)


@routes.get("/tasks/<id:task_id>/edges")
@routes.auth_required(member_auth)
@routes.output(EdgeList)
def listed(task_id: int) -> EdgeList:
    """The edges that a participant may send to."""
    return EdgeList(edges=tuple(edges.edges_at_work(backend(), task_id)))


@routes.put("/tasks/<id:task_id>/attachment")
@routes.auth_required(member_auth)
@routes.input(Attachment)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def attach(task_id: int, json_data: Attachment) -> None:
    """Say which edge should wait for this participant's updates."""
    edges.attach(backend(), task_id, str(member_auth.current_user), json_data.edge)


@routes.get("/tasks/<id:task_id>/rounds/<id:number>/receipt")
@routes.auth_required(receipt_holder_auth)
@routes.output(Delivery)
def receipt(task_id: int, number: int) -> Delivery:
    """This participant's receipt, should its edge have failed before passing it on."""
    member = str(receipt_holder_auth.current_user)
    return Delivery(receipt=edges.receipt_of(backend(), task_id, number, member))


@routes.post("/tasks/<id:task_id>/edge/session")
@routes.input(EdgeSession)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def open_session(task_id: int, json_data: EdgeSession) -> None:
    """Start work as an edge that the operator has named."""
    edges.open_session(backend(), task_id, json_data)


@routes.get("/tasks/<id:task_id>/edge/docket", endpoint="docket")
@routes.auth_required(edge_auth)
@routes.input(api.RoundStatusQuery, location="query")
@routes.output(EdgeStatus)
def status(task_id: int, query_data: api.RoundStatusQuery) -> EdgeStatus:
    """Wait until a later round opens, and hear whom to wait for."""

    def is_news(now: TaskSnapshot) -> bool:
        return now.opened > query_data.opened

    status_cache().wait(task_id, is_news, query_data.wait)
    return edges.status_for(backend(), task_id, str(edge_auth.current_user))


@routes.get("/tasks/<id:task_id>/edge/start")
@routes.auth_required(edge_auth)
@routes.output(Start)
def start(task_id: int) -> Start:
    """The model, and the public and private state, that the next round to settle starts from."""
    return edges.start(backend(), task_id, str(edge_auth.current_user))


@routes.post("/tasks/<id:task_id>/edge/parcels")
@described(requestBody=body("application/octet-stream", BYTES))
@routes.auth_required(edge_auth)
@routes.output(Receipts)
def send(task_id: int) -> Receipts:
    """Send the edge's signed report, its people's submissions and their sealed sum."""
    methods = backend().methods(task_id)
    request.max_content_length = largest_partial_bytes(methods.definition.sizes, methods.places)
    aggregate, sealed_sum = PartialAggregate.unpacked(request.get_data(), methods.places)
    if (aggregate.report.task, aggregate.report.edge) != (task_id, edge_auth.current_user):
        raise ForbiddenError("the partial aggregate is for another task or edge than this session")
    return Receipts(receipts=tuple(partial_aggregates.receive(backend(), aggregate, sealed_sum)))


@routes.post("/tasks/<id:task_id>/edge/rounds/<id:number>/originals")
@described(requestBody=body("application/octet-stream", BYTES))
@routes.auth_required(edge_auth)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def hand_over(task_id: int, number: int) -> None:
    """Leave with the platform an update or a private state that the edge was keeping for audits."""
    upload_bytes = backend().methods(task_id).uploads.upload_bytes
    request.max_content_length = max(upload_bytes, LIMITS.reference_bytes + SEAL_BYTES)
    partial_aggregates.take_over(
        backend(), task_id, number, str(edge_auth.current_user), request.get_data()
    )
