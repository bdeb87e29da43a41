"""Playing a closed round: from the inbox to a report."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sqlalchemy import select

from fedsense.round.intake import Uploads
from fedsense.round.playing import Track
from fedsense.round.report import Report
from fedsense.rules.reputation import Roster
from fedsense.rules.turnout import Turnout
from fedsense.stopwatch import Stopwatch
from fedsense.wire.cid import cid_of
from fedsense.wire.model import Model
from fedsense.wire.sealing import SealingKey
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Round, Seat, Task
from fedsense_platform.rounds.edges import round_edges
from fedsense_platform.rounds.masking import round_groups
from fedsense_platform.rounds.opening import latest_report
from fedsense_platform.rounds.settling import record_report
from fedsense_platform.rounds.turnout import timings_of
from fedsense_worker.inputs import reference_of, round_receipts
from fedsense_worker.sharding import spread


def play_round(backend: Backend, task: Task) -> None:
    number, rulebook, key = task.settled + 1, backend.rulebook(task.id), backend.task_key(task)
    with backend.db.reading() as session:
        current = session.get_one(Round, (task.id, number))
        watch = Stopwatch(current.opened_at, current.stages)
        watch.lap("collect")
        roster = Roster.parse(current.roster)
        seated = select(Seat.address).filter_by(task_id=task.id, round=number)
        selected = sorted(session.scalars(seated))
    receipts = round_receipts(backend, task.id, number, selected)
    timings = rulebook.regime.published(timings_of(backend, task.id, number))
    turnout = Turnout.of(number, roster, timings)
    groups, edges = round_groups(backend, task.id, number), round_edges(backend, task.id, number)
    uploads = Uploads(task.id, number, [each.submission for each in receipts], groups, edges)
    # IPFS takes the updates in while they are measured. Settling makes up for any failure.
    with ThreadPoolExecutor(1) as meanwhile:
        meanwhile.submit(backend.objects.pin, set(rulebook.intake.objects(uploads)))
        contributions = rulebook.intake.open(uploads, backend.objects.read, key)
        track, reference = _track(backend, task, key), reference_of(backend, task.id)
        watch.lap("unseal")
        trier = partial(spread, backend, task)
        closed = rulebook.topology.round_type()(
            rulebook, track, selected, contributions, reference, trier, turnout
        )
        outcome, track = closed.play(lap=watch.lap)

    sealed_histories = track.sealed_histories(key.public_key)
    report = Report(
        task=task.id,
        round=number,
        previous=task.head,
        roster=roster,
        selected=tuple(selected),
        receipts=tuple(receipts),
        timings=timings,
        groups=tuple(groups),
        edges=tuple(edges),
        outcome=outcome,
        sealed_histories=cid_of(sealed_histories) if sealed_histories else None,
    )
    others = list(filter(None, [track.model.content, sealed_histories]))
    record_report(backend, report, others, watch)


def _track(backend: Backend, task: Task, key: SealingKey) -> Track:
    model = Model.from_bytes(backend.objects.read(task.model), backend.spec(task.id).sizes)
    report = latest_report(backend, task)
    if report is None:
        return Track(model)
    sealed = backend.objects.read(report.sealed_histories) if report.sealed_histories else None
    return Track.opened(model, report.outcome.decision.tallies, sealed, key)
