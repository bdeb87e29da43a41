"""REPORTED: the report is fixed, and goes to IPFS and then to the chain. Safe to repeat."""

from concurrent.futures import ThreadPoolExecutor

from fedsense.api import TaskStatus
from fedsense.round.report import Report
from fedsense.stopwatch import Stopwatch
from fedsense_chain.conversions import settlement_for
from fedsense_chain.errors import ConflictError, RevertError
from fedsense_chain.records import Status as ChainStatus
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Phase, Round, Task
from fedsense_platform.rounds.phases.settled import mark_settled
from fedsense_platform.tasks.funds import free_funds


def settle(backend: Backend, task: Task) -> bool:
    with backend.db.reading() as session:
        current = session.get_one(Round, (task.id, task.settled + 1))
    if current.phase == Phase.REPORTED:
        try:
            _send_settlement(backend, current)
        except (ConflictError, RevertError):
            if task.status == TaskStatus.STOPPING:
                # If the contract never takes this round, only a notice frees the escrow.
                free_funds(backend, task)
            if not note_halt(backend, task.id):
                raise
    return True


def note_halt(backend: Backend, task_id: int) -> bool:
    """Whether the contract has halted the task. If so, it takes no more updates from now on."""
    state = backend.ledger.task(task_id)
    if state.status != ChainStatus.HALTED:
        return False
    with backend.db.reading() as session:
        last = session.get(Round, (task_id, state.round - 1))
    # This round reached the chain before the halt, but a crash kept it out of the index.
    if last is not None and last.phase == Phase.REPORTED:
        _send_settlement(backend, last)
    with backend.db.writing() as session:
        task = session.get_one(Task, task_id, with_for_update=True)
        if task.status != TaskStatus.HALTED:
            why = (
                "a round was never settled" if state.bond else "a fault was proven to the contract"
            )
            task.status, task.note, task.due_at = TaskStatus.HALTED, why, 0.0
            task.recall = task.failure = None
    backend.signals.announce(task_id)
    pin_if_reported(backend, task_id, state.round)
    return True


def _send_settlement(backend: Backend, current: Round) -> None:
    assert current.report is not None
    stopwatch = Stopwatch(current.opened_at, current.stages)
    stopwatch.lap("record")
    report = backend.report(current.report)
    cids = _objects_of(backend, report, current.report)
    with ThreadPoolExecutor(1) as meanwhile:
        sent = meanwhile.submit(backend.objects.send, cids)
        settlement = settlement_for(report, current.report, last=current.last)
        relayer = backend.relayer()
        sent.result()
    stopwatch.lap("ipfs")
    settled = relayer.settle(settlement)
    if current.last:
        relayer.refund(report.task)
    mark_settled(backend, report, settled, cids, stopwatch)


def pin_if_reported(backend: Backend, task_id: int, number: int) -> None:
    """For a round that `settle` will not finish. Unpinned copies would stay for good."""
    with backend.db.reading() as session:
        current = session.get(Round, (task_id, number))
    if current is not None and current.phase == Phase.REPORTED and current.report:
        backend.objects.pin(_objects_of(backend, backend.report(current.report), current.report))


def _objects_of(backend: Backend, report: Report, cid: str) -> set[str]:
    updates = backend.methods(report.task).uploads.objects(report.uploads)
    return set(filter(None, [cid, report.outcome.model, report.sealed_histories, *updates]))
