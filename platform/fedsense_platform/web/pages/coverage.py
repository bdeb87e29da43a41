"""The map of a task that covers a region. Only its operator sees it."""

from collections import defaultdict
from typing import NamedTuple
from urllib.parse import urlsplit

from flask import Blueprint, Response, make_response, render_template, request
from sqlalchemy import select

from fedsense.errors import NotFoundError
from fedsense.rules.selection.cells import Region, area, cells_in
from fedsense.rules.selection.coverage import Coverage
from fedsense.rules.verdicts import Reason
from fedsense.task.declarations import open_locations
from fedsense_platform.db.tables import Assignment, Member, Round, Task
from fedsense_platform.tasks.declarations import declarations_of
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages import maps
from fedsense_platform.web.pages.login import require_operator
from fedsense_ui.extension import allow_images

routes = Blueprint("coverage", __name__, url_prefix="/dashboard")
routes.before_request(require_operator)

_MOST_EMPTY_CELLS = 1500


class Cell(NamedTuple):
    h3: int
    members: int
    # Updates from it that the last round accepted.
    accepted: int


@routes.app_template_global()
def covers_region(task: Task) -> bool:
    return isinstance(backend().methods(task.id).selector, Coverage)


@routes.get("/tasks/<id:task_id>/coverage")
def coverage(task_id: int) -> Response:
    task, selector = backend().task(task_id), backend().methods(task_id).selector
    if not isinstance(selector, Coverage):
        raise NotFoundError(f"task {task_id} does not select by coverage, so it has no map")
    cells, unplaced = _cells(task, selector)
    region = Region(*selector.region) if selector.region else None
    whole = cells_in(region, selector.resolution, _MOST_EMPTY_CELLS) if region else set()
    drawn = whole | {cell.h3 for cell in cells}
    # A tile server learns which region is looked at, so tiles wait to be asked for.
    settings = backend().settings
    tiles = settings.map_tiles if "tiles" in request.args else ""
    page = render_template(
        "dashboard/coverage.html",
        task=task,
        cells=cells,
        empty=sorted(whole - {cell.h3 for cell in cells}),
        in_region=len(whole),
        unplaced=unplaced,
        area=area(selector.resolution),
        map=maps.Map(drawn, region) if drawn or region else None,
        size=(maps.WIDTH, maps.HEIGHT),
        tiles=tiles,
        settings=settings,
    )
    response = make_response(page)
    if tiles:
        allow_images(response, urlsplit(tiles)._replace(path="", query="", fragment="").geturl())
    return response


def _cells(task: Task, selector: Coverage) -> tuple[list[Cell], int]:
    """Fullest first, and the number of members who are in none."""
    counted = select(Round.number).filter_by(task_id=task.id, void=False)
    last = counted.where(Round.number <= task.settled).order_by(Round.number.desc()).limit(1)
    with backend().db.reading() as session:
        assignments = select(Assignment.address).filter_by(
            task_id=task.id, round=session.scalar(last) or 0
        )
        accepted = set(session.scalars(assignments.filter_by(reason=Reason.ACCEPTED)))
        members = session.scalars(select(Member.address).filter_by(task_id=task.id)).all()
    declared, neighbours = declarations_of(backend(), task.id), defaultdict(set)
    for who, location in open_locations(declared, task.id, backend().task_key(task)).items():
        if selector.counts(location.cell):
            neighbours[location.cell].add(who)
    cells = [Cell(cell, len(them), len(them & accepted)) for cell, them in neighbours.items()]
    cells.sort(key=lambda cell: (-cell.members, cell.h3))
    return cells, len(members) - sum(cell.members for cell in cells)
