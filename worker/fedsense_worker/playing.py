"""Playing a closed round: from the inbox to a report."""

from functools import partial

from fedsense.round.playing import Track
from fedsense.rules.turnout import Turnout
from fedsense.wire.model import Model
from fedsense.wire.sealing import SealingKey
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task
from fedsense_platform.rounds.opening import latest_report
from fedsense_worker.closed import ClosedRound
from fedsense_worker.inputs import reference_of
from fedsense_worker.sharding import spread


def play_round(backend: Backend, task: Task) -> None:
    closed = ClosedRound(backend, task)
    rulebook, key, uploads = backend.rulebook(task.id), backend.task_key(task), closed.uploads
    # IPFS takes the updates in while they are measured. Settling makes up for any failure.
    with backend.objects.sending(set(rulebook.intake.objects(uploads))) as read:
        contributions = rulebook.intake.open(uploads, read, key)
        track, reference = _track(backend, task, key), reference_of(backend, task.id)
        closed.watch.lap("unseal")
        turnout = Turnout.of(uploads.round, closed.roster, closed.timings)
        trier = partial(spread, backend, task)
        outcome, track = rulebook.topology.round_type()(
            rulebook, track, closed.selected, contributions, reference, trier, turnout
        ).play(lap=closed.watch.lap)
    closed.record(outcome, track.model.content, track.sealed_histories(key.public_key))


def _track(backend: Backend, task: Task, key: SealingKey) -> Track:
    model = Model.from_bytes(backend.objects.read(task.model), backend.spec(task.id).sizes)
    report = latest_report(backend, task)
    if report is None:
        return Track(model)
    sealed = backend.objects.read(report.sealed_histories) if report.sealed_histories else None
    return Track.opened(model, report.outcome.decision.tallies, sealed, key)
