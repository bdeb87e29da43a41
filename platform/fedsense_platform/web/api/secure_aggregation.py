"""What an agent does besides, in a task with secure aggregation."""

from http import HTTPStatus

from apiflask import APIBlueprint, EmptySchema

from fedsense import api
from fedsense.errors import ForbiddenError
from fedsense.privacy.groups import MaskAssignment, UnmaskRequest
from fedsense.round.group_reports import MaskKey, Unmasking
from fedsense_platform.rounds import mask_groups
from fedsense_platform.rounds.phases import unmasking
from fedsense_platform.web.api.auth import member_auth, receipt_holder_auth
from fedsense_platform.web.context import backend, status_cache
from fedsense_platform.web.status_cache import TaskSnapshot

routes = APIBlueprint("masking", __name__, tag="Participants")


@routes.put("/tasks/<id:task_id>/mask-key")
@routes.auth_required(member_auth)
@routes.input(MaskKey)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def mask_key(task_id: int, json_data: MaskKey) -> None:
    """Give this session's masking key. Nobody is selected without one."""
    mask_groups.set_key(backend(), task_id, str(member_auth.current_user), json_data)


@routes.get("/tasks/<id:task_id>/rounds/<id:number>/group")
@routes.auth_required(member_auth)
@routes.output(MaskAssignment)
def group(task_id: int, number: int) -> MaskAssignment:
    """Who was selected, and the masking keys of this participant's group."""
    return mask_groups.assignment_of(backend(), task_id, number, str(member_auth.current_user))


@routes.get("/tasks/<id:task_id>/rounds/<id:number>/unmasking", endpoint="summons")
@routes.auth_required(receipt_holder_auth)
@routes.output(UnmaskRequest)
def unmask_request(task_id: int, number: int) -> UnmaskRequest:
    """Wait until the round closes, and hear who of the group uploaded."""

    def is_news(now: TaskSnapshot) -> bool:
        return now.opened != number or now.settled == number or now.unmask_requested

    address = str(receipt_holder_auth.current_user)
    mask_groups.assignment_of(backend(), task_id, number, address)
    backend().signals.mark_online(task_id, address)
    now = status_cache().wait(task_id, is_news, api.LONGEST_POLL_SECONDS)
    if now.opened == number and now.unmask_requested:
        return unmasking.request_for(backend(), task_id, number, address)
    return UnmaskRequest(pending=not (is_news(now) or now.status.is_over))


@routes.post("/tasks/<id:task_id>/rounds/<id:number>/unmasking")
@routes.auth_required(receipt_holder_auth)
@routes.input(Unmasking)
@routes.output(EmptySchema, status_code=HTTPStatus.NO_CONTENT)
def answer(task_id: int, number: int, json_data: Unmasking) -> None:
    """Give the shares that lift the masks from the group's sum."""
    if json_data.address != receipt_holder_auth.current_user:
        raise ForbiddenError("the answer is of another participant than this session")
    unmasking.receive_answer(backend(), task_id, number, json_data)
