"""What anyone may read. It comes from the index: an audit trusts none of it."""

from importlib.metadata import version

from apiflask import APIBlueprint
from eth_utils.address import to_checksum_address
from sqlalchemy import select

from fedsense import api
from fedsense_chain.abi import LEDGER, TOKEN
from fedsense_platform.db.tables import (
    IS_REMOVALS_MEMBER,
    Assignment,
    Member,
    Phase,
    Removal,
    Round,
    Task,
)
from fedsense_platform.web.context import backend, status_cache

routes = APIBlueprint("reading", __name__, tag="Anyone")


@routes.get("/platform")
@routes.output(api.PlatformInfo)
def platform() -> api.PlatformInfo:
    """The chain and contract that this platform uses."""
    return api.PlatformInfo(
        version=version("fedsense"),
        domain=backend().domain,
        coordinator=backend().coordinator.address,
    )


@routes.get("/contracts")
@routes.output(api.Contracts)
def contracts() -> api.Contracts:
    """The contracts' addresses and ABIs, as web3.py takes them."""
    ledger = backend().ledger
    return api.Contracts(
        chain_id=backend().domain.chain_id,
        rpc_url=backend().settings.rpc_url,
        ledger=api.Contract(address=to_checksum_address(ledger.address), abi=LEDGER.abi),
        token=api.Contract(address=to_checksum_address(ledger.token), abi=TOKEN.abi),
    )


@routes.get("/tasks")
@routes.output(api.TaskList)
def tasks() -> api.TaskList:
    """All tasks, newest first."""
    with backend().db.reading() as session:
        found = session.scalars(select(Task).order_by(Task.id.desc())).all()
    return api.TaskList(tasks=[task_info(each) for each in found])


@routes.get("/tasks/<id:task_id>")
@routes.output(api.TaskInfo)
def task(task_id: int) -> api.TaskInfo:
    """One task."""
    return task_info(backend().task(task_id))


@routes.get("/tasks/<id:task_id>/next")
@routes.input(api.AfterQuery, location="query")
@routes.output(api.TaskInfo)
def watch(task_id: int, query_data: api.AfterQuery) -> api.TaskInfo:
    """The task, as soon as a round later than `after` has settled, or in 20 seconds."""
    status_cache().wait(
        task_id, lambda now: now.settled > query_data.after, api.LONGEST_POLL_SECONDS
    )
    return task_info(backend().task(task_id))


@routes.get("/tasks/<id:task_id>/rounds")
@routes.input(api.AfterQuery, location="query")
@routes.output(api.RoundList)
def rounds(task_id: int, query_data: api.AfterQuery) -> api.RoundList:
    """Settled rounds later than `after`."""
    settled = select(Round).filter_by(task_id=backend().task(task_id).id, phase=Phase.SETTLED)
    later = settled.where(Round.number > query_data.after).order_by(Round.number)
    with backend().db.reading() as session:
        return api.RoundList(rounds=[round_info(each) for each in session.scalars(later)])


@routes.get("/tasks/<id:task_id>/participants/<address>", endpoint="seats")
@routes.input(api.AfterQuery, location="query")
@routes.output(api.AssignmentList)
def assignments(task_id: int, address: str, query_data: api.AfterQuery) -> api.AssignmentList:
    """A participant's verdicts and pay, in settled rounds later than `after`."""
    theirs = select(Assignment.round, Assignment.reason, Assignment.pay).filter_by(
        task_id=task_id, address=address.lower()
    )
    settled = Assignment.round.between(query_data.after + 1, backend().task(task_id).settled)
    with backend().db.reading() as session:
        rows = session.execute(theirs.where(settled).order_by(Assignment.round)).mappings()
        return api.AssignmentList(seats=[api.AssignmentInfo(**row) for row in rows])


@routes.get("/tasks/<id:task_id>/removals")
@routes.output(api.RemovalList)
def removals(task_id: int) -> api.RemovalList:
    """The members whom the task's operator has removed."""
    removed = (
        select(Removal.address, Removal.round, Member.removed_at.is_(None).label("readmitted"))
        .join(Member, IS_REMOVALS_MEMBER)
        .where(Removal.task_id == backend().task(task_id).id)
    )
    with backend().db.reading() as session:
        rows = session.execute(removed.order_by(Removal.round, Removal.address)).mappings()
        return api.RemovalList(removals=[api.RemovalInfo(**row) for row in rows])


def task_info(task: Task) -> api.TaskInfo:
    settings = backend().spec(task.id).settings
    return api.TaskInfo(
        id=task.id,
        name=task.name,
        description=settings.description,
        status=task.status,
        note=task.note,
        operator=task.operator_address,
        spec=task.spec,
        model=task.model,
        open=settings.open,
        reward_per_round=settings.reward_per_round,
        rounds=task.rounds,
        completed=task.completed,
        settled=task.settled,
    )


def round_info(settled: Round) -> api.RoundInfo:
    assert settled.report is not None
    assert settled.model is not None
    assert settled.settled_at is not None
    return api.RoundInfo(
        number=settled.number,
        void=settled.void,
        selected=settled.selected,
        updates=settled.receipts,
        accepted=settled.accepted,
        paid=settled.paid,
        score=settled.score,
        report=settled.report,
        model=settled.model,
        settled_at=settled.settled_at,
        seconds=settled.settled_at - settled.opened_at,
        stages=settled.stages,
        gas_used=settled.gas_used,
        transactions=settled.transactions,
    )
