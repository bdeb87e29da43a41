"""How a task is going. What is read is bounded by the page, however large the task."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from flask import request
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import Reason
from fedsense.spec.settings import TaskSettings
from fedsense_chain.records import TaskState
from fedsense_platform.db.tables import (
    Assignment,
    Invitation,
    Member,
    Phase,
    Publication,
    Round,
    Task,
)
from fedsense_platform.web.context import backend
from fedsense_platform.web.pages.chain import from_chain, reputations
from fedsense_platform.web.pages.pagination import Page, page_of
from fedsense_ui import Chart, Line
from fedsense_ui.filters import short

REFUSALS = [
    reason for reason in Reason if reason not in (Reason.ACCEPTED, Reason.VOID, Reason.UNJUDGED)
]

_GRID_ROUNDS = 30
_LATEST_ROUNDS = 5
_MOST_POINTS = 400
_LOWEST_SHOWN = 3


@dataclass(frozen=True)
class Grid:
    """A page of participants, by a span of rounds."""

    people: Page[str]
    rounds: range
    # For each address and round, a verdict's reason or "missed", "sent", "awaited" or "absent".
    cells: dict[str, list[str]]
    reputations: dict[str, float]
    removed: set[str]
    # Of their invitations, for the operator alone.
    labels: dict[str, str]
    history: Chart | None
    # Where the spans before and after this one end, if there are any.
    earlier: int | None
    later: int | None

    @property
    def kinds(self) -> set[str]:
        return set().union(*self.cells.values())


@dataclass(frozen=True)
class Progress:
    task: Task
    settings: TaskSettings
    publication: Publication
    state: TaskState | None
    current: Round | None
    latest: Sequence[Round]
    # Sums of what the contract's events gave for each round.
    paid: int
    gas_used: int
    curve: Chart | None
    grid: Grid


def read_progress(task: Task, *, for_operator: bool) -> Progress:
    """Only the operator sees the open round, and those who joined but were never selected."""
    settled = (Round.task_id == task.id, Round.phase == Phase.SETTLED)
    newest = select(Round).where(*settled).order_by(Round.number.desc()).limit(_LATEST_ROUNDS)
    sums = select(func.sum(Round.paid), func.sum(Round.gas_used)).where(*settled)
    with backend().db.reading() as session:
        publication = session.get_one(Publication, task.spec)
        current = task.current_round(session) if for_operator else None
        paid, gas_used = session.execute(sums).one()
        return Progress(
            task=task,
            settings=backend().spec(task.id).settings,
            publication=publication,
            state=from_chain(lambda ledger: ledger.task(task.id)),
            current=current,
            latest=session.scalars(newest).all(),
            paid=int(paid or 0),
            gas_used=int(gas_used or 0),
            curve=_curve(session, task, publication),
            grid=_grid(session, task, task.settled + (current is not None), for_operator),
        )


def thinning(task: Task) -> int:
    """Charts of a whole task plot one round in this many."""
    return task.settled // _MOST_POINTS + 1


def _curve(session: Session, task: Task, publication: Publication) -> Chart | None:
    scored = select(Round.number, Round.score).where(
        Round.task_id == task.id,
        Round.score.is_not(None),
        (task.settled - Round.number) % thinning(task) == 0,
    )
    points = session.execute(scored.order_by(Round.number)).all()
    if not points:
        return None
    numbers, scores = zip(*points, strict=True)
    floor = [publication.baseline] * len(points)
    baseline = Line(publication.baseline_name.capitalize(), floor, baseline=True)
    return Chart(numbers, [Line("Shared model", scores), baseline])


def _grid(session: Session, task: Task, newest: int, for_operator: bool) -> Grid:
    until = min(max(request.args.get("until", newest, type=int), 1), newest)
    rounds = range(max(until - _GRID_ROUNDS, 0) + 1, until + 1)
    people = _people(session, task, rounds, everyone=for_operator)
    assignments = session.execute(
        select(
            Assignment.address,
            Assignment.round,
            Assignment.reason,
            Assignment.update,
            Assignment.reputation,
        ).where(
            Assignment.address.in_(people.items),
            Assignment.task_id == task.id,
            Assignment.round.between(rounds.start, until),
        )
    ).all()
    cells = {address: ["absent"] * len(rounds) for address in people.items}
    for address, number, reason, update, _ in assignments:
        unjudged = "missed" if number <= task.settled else "sent" if update else "awaited"
        cells[address][number - rounds.start] = reason or unjudged
    known = select(Member.address, Member.removed_at, Invitation.label).outerjoin(Member.invitation)
    known = known.where(Member.task_id == task.id, Member.address.in_(people.items))
    members = session.execute(known).all()
    return Grid(
        people=people,
        rounds=rounds,
        cells=cells,
        reputations=reputations(task.operator_address, people.items) if people.items else {},
        removed={each.address for each in members if each.removed_at is not None},
        labels={each.address: each.label for each in members if for_operator and each.label},
        history=_reputation_history(assignments, rounds) if assignments else None,
        earlier=rounds.start - 1 or None,
        later=min(until + _GRID_ROUNDS, newest) if until < newest else None,
    )


def _people(session: Session, task: Task, rounds: range, everyone: bool) -> Page[str]:
    """Those who were refused most often in these rounds come first."""
    refused = (
        select(Assignment.address, func.count().label("times"))
        .where(Assignment.task_id == task.id, Assignment.reason.in_(REFUSALS))
        .where(Assignment.round.between(rounds.start, rounds.stop - 1))
        .group_by(Assignment.address)
        .subquery()
    )
    members = select(Member.address).filter_by(task_id=task.id)
    if not everyone:
        selected_in = select(Assignment.round).filter_by(address=Member.address, task_id=task.id)
        members = members.where(selected_in.where(Assignment.round <= task.settled).exists())
    total = session.scalar(select(func.count()).select_from(members.subquery()))
    ranked = members.outerjoin(refused, refused.c.address == Member.address).order_by(
        func.coalesce(refused.c.times, 0).desc(), Member.address
    )
    return page_of(session, ranked, total)


def _reputation_history(assignments: Sequence[Any], rounds: range) -> Chart:
    scores: dict[str, dict[int, float]] = defaultdict(dict)
    for address, number, _, _, reputation in assignments:
        scores[address][number] = reputation / ONE
    lowest = sorted(scores, key=lambda who: (scores[who][max(scores[who])], who))[:_LOWEST_SHOWN]
    lines = [Line(short(who), [scores[who].get(number) for number in rounds]) for who in lowest]
    by_round = [[each[number] for each in scores.values() if number in each] for number in rounds]
    middle = Line("Median", [median(each) if each else None for each in by_round], baseline=True)
    return Chart(rounds, [*lines, middle], y_range=(0, 1), spans_gaps=True)
