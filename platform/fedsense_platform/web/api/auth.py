"""Who is asking: an operator by its API token, or a participant by its session's."""

from functools import partial

from apiflask import HTTPTokenAuth
from flask import request

from fedsense.errors import ForbiddenError
from fedsense_platform.db.accounts import operator_with_token
from fedsense_platform.db.tables import Operator
from fedsense_platform.tasks.members import member_with_token
from fedsense_platform.web.context import backend

operator_auth = HTTPTokenAuth(name="OperatorToken", description="An operator's API token.")
member_auth = HTTPTokenAuth(name="SessionToken", description="The token of a joined session.")
# For finishing the round of a receipt that was given before a removal.
receipt_holder_auth = HTTPTokenAuth(
    name="AnySessionToken", description="The token of a session, even of a removed member."
)


def refuse_anothers_task(operator: Operator) -> None:
    """A route that names a task is for that task's operator alone."""
    task_id = (request.view_args or {}).get("task_id")
    if task_id is not None and backend().task(task_id).operator_address != operator.address:
        raise ForbiddenError(f"task {task_id} belongs to another operator")


def _operator(token: str) -> Operator:
    refuse_anothers_task(operator := operator_with_token(backend().db, token))
    return operator


def _member(token: str, *, even_if_removed: bool = False) -> str:
    task_id = (request.view_args or {})["task_id"]
    return member_with_token(backend(), task_id, token, even_if_removed=even_if_removed)


operator_auth.verify_token(_operator)
member_auth.verify_token(_member)
receipt_holder_auth.verify_token(partial(_member, even_if_removed=True))
