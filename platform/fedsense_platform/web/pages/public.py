"""Where people find a task, and the command that joins it."""

from flask import Blueprint, render_template
from sqlalchemy import select

from fedsense.api import TaskStatus
from fedsense_platform.db.tables import Task
from fedsense_platform.tasks.invitations import join_url, platform_url
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages.pagination import page_of

routes = Blueprint("public", __name__)

_ENDED = [status for status in TaskStatus if status.is_over]


@routes.get("/")
def home() -> str:
    current_first = select(Task).order_by(Task.status.in_(_ENDED), Task.id.desc())
    with backend().db.reading() as session:
        tasks = page_of(session, current_first)
    return render_template(
        "home.html",
        tasks=tasks,
        settings={task.id: backend().spec(task.id).settings for task in tasks.items},
        url=platform_url(backend()),
    )


@routes.get("/join/<id:task_id>")
def join(task_id: int) -> str:
    return render_template(
        "join.html",
        task=backend().task(task_id),
        settings=backend().spec(task_id).settings,
        url=join_url(backend(), task_id),
    )
