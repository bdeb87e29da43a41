"""A task's model as a delta from an earlier one, for participants on thin links."""

import threading

from apiflask import APIBlueprint, FileSchema
from cachetools import LRUCache, cached
from flask import Response
from sqlalchemy import select

from fedsense.codecs.deltas import make_delta
from fedsense.errors import NotFoundError
from fedsense_platform.db.tables import Round
from fedsense_platform.web.api.auth import member_auth
from fedsense_platform.web.context import backend
from fedsense_platform.web.openapi import BYTES, OCTETS

routes = APIBlueprint("deltas", __name__, tag="Participants")

_CACHE_BYTES = 256 << 20


@routes.get("/tasks/<id:task_id>/models/<cid>/since/<old>")
@routes.auth_required(member_auth)
@routes.output(FileSchema(**BYTES), content_type=OCTETS)
def delta(task_id: int, cid: str, old: str) -> Response:
    """The task's current model, as a delta from any that it had before."""
    settled = select(Round.number).filter_by(task_id=task_id, model=old).limit(1)
    with backend().db.reading() as session:
        was_its_model = session.scalar(settled) or old == backend().spec(task_id).initial_model
    if not was_its_model or cid != backend().task(task_id).model:
        raise NotFoundError(f"task {task_id} has no such delta")
    return Response(_delta(old, cid), mimetype=OCTETS)


# A whole round asks for the same one at once: one makes it, and the rest wait.
@cached(LRUCache(_CACHE_BYTES, getsizeof=len), condition=threading.Condition())
def _delta(old: str, new: str) -> bytes:
    objects = backend().objects
    return make_delta(objects.get(old), objects.get(new))
