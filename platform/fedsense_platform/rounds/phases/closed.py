"""CLOSED: a worker opens the updates, runs the round on them and records its report."""

from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.topologies import topology_of
from fedsense.wire.encryption import SealingKey
from fedsense.wire.model import Model
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task
from fedsense_platform.rounds.inputs import reference_of
from fedsense_platform.rounds.report import ClosedRound


def run_and_report(backend: Backend, task: Task) -> bool:
    closed = ClosedRound(backend, task)
    methods, key, uploads = backend.methods(task.id), backend.task_key(task), closed.uploads
    # IPFS takes the updates in while they are measured. Settling makes up for any failure.
    with backend.objects.sending(set(methods.uploads.objects(uploads))) as read:
        contributions = methods.uploads.open(uploads, read, key)
        state, reference = _server_state(backend, task, key), reference_of(backend, task.id)
        closed.stopwatch.lap("unseal")
        participation = Participation.of(
            uploads.round, closed.roster, closed.selected, closed.timings
        )
        inputs = RoundInputs(
            participation,
            contributions,
            reference,
            loss_evaluator=backend.loss_evaluator(task),
            stopwatch=closed.stopwatch,
        )
        outcome, state, _ = topology_of(methods.definition).run_round(methods, state, inputs)
    closed.record(outcome, state.model.content, state.sealed_private(key.public_key))
    return True


def _server_state(backend: Backend, task: Task, key: SealingKey) -> ServerState:
    model = Model.from_bytes(backend.objects.read(task.model), backend.spec(task.id).sizes)
    report = backend.latest_report(task)
    if report is None:
        return ServerState(model)
    sealed = backend.objects.read(report.sealed_histories) if report.sealed_histories else None
    return ServerState.opened(model, report.outcome.decision.tallies, sealed, key)
