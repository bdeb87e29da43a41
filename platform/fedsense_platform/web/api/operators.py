"""What an operator does."""

from http import HTTPStatus
from typing import cast

from apiflask import APIBlueprint
from flask import request

from fedsense import api
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.spec.published import TaskDefinition
from fedsense.wire.model import Model
from fedsense_platform.db.tables import Operator
from fedsense_platform.rounds import actions
from fedsense_platform.web.api.auth import operator_auth
from fedsense_platform.web.api.public import task_info
from fedsense_platform.web.context import backend
from fedsense_platform.web.documents import check_document
from fedsense_platform.web.openapi import BYTES, body, described

routes = APIBlueprint("operating", __name__, tag="Operators")

_PUBLICATION = {
    "type": "object",
    "required": ["blueprint", "model"],
    "properties": {
        "blueprint": BYTES | {"description": "The settings, schema and sizes, as JSON."},
        "model": BYTES | {"description": "The first model, in fixed point."},
        "reference": BYTES | {"description": "The packed reference sample, if there is one."},
        "shared": BYTES | {"description": "The packed shared examples, if there are any."},
    },
}


@routes.post("/tasks")
@described(requestBody=body("multipart/form-data", _PUBLICATION))
@routes.auth_required(operator_auth)
@routes.output(api.TaskInfo, status_code=HTTPStatus.CREATED)
def publish() -> api.TaskInfo:
    """Publish a task.

    The parts are those of a `Draft`, which `fedsense.task.draft.draft_task` makes.
    """
    from fedsense.task.draft import Draft
    from fedsense_platform.tasks.publication import publish as publish_draft

    request.max_content_length = 4 * LIMITS.parameters + LIMITS.reference_bytes
    files = {name: file.read() for name, file in request.files.items()}
    if not {"blueprint", "model"} <= files.keys():
        raise BadInputError("publishing takes a multipart form with `blueprint` and `model` files")
    check_document(files["blueprint"], "the task's definition")
    definition = TaskDefinition.parse(files["blueprint"], "the task's definition")
    model = Model.from_bytes(files["model"], definition.sizes)
    operator = cast(Operator, operator_auth.current_user)
    draft = Draft(definition, model, files.get("reference"), files.get("shared"))
    return task_info(publish_draft(backend(), operator, draft))


@routes.post("/tasks/<id:task_id>/pause")
@routes.auth_required(operator_auth)
@routes.output(api.TaskInfo)
def pause(task_id: int) -> api.TaskInfo:
    """Let the open round finish, and open no other."""
    return task_info(actions.pause(backend(), task_id))


@routes.post("/tasks/<id:task_id>/resume")
@routes.auth_required(operator_auth)
@routes.output(api.TaskInfo)
def resume(task_id: int) -> api.TaskInfo:
    """Go on after a pause."""
    return task_info(actions.resume(backend(), task_id))


@routes.post("/tasks/<id:task_id>/top-up")
@routes.auth_required(operator_auth)
@routes.input(api.TopUp)
@routes.output(api.TaskInfo)
def top_up(task_id: int, json_data: api.TopUp) -> api.TaskInfo:
    """Add rounds, and the escrow for them."""
    return task_info(actions.top_up(backend(), task_id, json_data.rounds))


@routes.post("/tasks/<id:task_id>/stop")
@routes.auth_required(operator_auth)
@routes.output(api.TaskInfo)
def stop(task_id: int) -> api.TaskInfo:
    """Settle the open round with the updates it has, end the task and refund its escrow."""
    return task_info(actions.stop(backend(), task_id))
