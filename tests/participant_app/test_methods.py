"""A participant's side of the training methods, on the real services."""

import pytest

from fedsense.data.loading import load_examples
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.spec.data import ReadOptions
from fedsense.spec.settings import TaskSettings
from fedsense.task.draft import draft_task
from fedsense.wire.amounts import TOKEN
from fedsense_chain.events import Refunded
from fedsense_ops.operators import acting_as
from fedsense_participant import Participant
from fedsense_participant.jobs.manager import JobManager
from fedsense_participant.offer import ledger_of
from fedsense_participant.participant import follow_link
from fedsense_participant.storage.progress import State
from fedsense_participant.training.fine_tuning import set_fine_tuning
from fedsense_participant.training.local_state import load_local_state
from fedsense_participant.training.predictions import predict_own
from tests.participant_app.stations import SETTINGS, eventually, write_station


@pytest.fixture
def take_part(platform, tmp_path):
    def until_it_is_over(**changes):
        settings = TaskSettings.parse(SETTINGS | changes)
        reference, public = (
            load_examples(write_station(tmp_path / f"{seed}.csv", seed=seed), settings.data)
            for seed in (10, 11)
        )
        shared = public if settings.data.shared_rows else None
        with acting_as(platform.settings, "methods") as operator:
            task = operator.publish(draft_task(settings, reference, seed=1, shared=shared)).id
            link = follow_link(operator.invite(task).url)
        me = Participant(tmp_path / "home")
        folder = me.enrol(link, write_station(tmp_path / "own.csv", hours=1000), ReadOptions())
        with JobManager(me.home):
            eventually(lambda: folder.progress().state in (State.OVER, State.FAILED))
        return folder, folder.platform(), task

    return until_it_is_over


def test_out_of_time_it_sends_partial_work_and_a_plateau_refunds_the_rest(take_part, monkeypatch):
    monkeypatch.setattr("fedsense.limits.LIMITS.training_seconds", 1.5)
    _, platform, task = take_part(
        rounds=50,
        train={"steps": 100_000},
        trainer={"name": "fedfs"},
        stopping={"patience": 1, "min_gain_percent": 100},
    )
    info, last = platform.task(task), platform.rounds(task)[-1]
    report = Report.parse(platform.get(last.report, LARGEST_REPORT_BYTES))
    [verdict] = report.outcome.decision.verdicts
    assert verdict.accepted
    assert verdict.measurement.exact["claim"] < 1000
    assert (info.status, info.completed) == ("finished", 2)
    assert "48 of its rounds were refunded" in info.note
    [refund] = ledger_of(platform).events(Refunded, task=task)
    assert refund.escrow >= 48 * 100 * TOKEN


def test_it_keeps_its_own_backbone_and_predicts_with_a_fine_tuned_model(take_part):
    data = SETTINGS["data"] | {"shared_rows": 50}
    folder, _, _ = take_part(sharing="train-all-share-head", data=data)
    assert [receipt.submission.rows for receipt in folder.receipts.all()] == [994, 994]
    assert load_local_state(folder).keys() == {"backbone_weights"}

    plain = predict_own(folder, 200)
    set_fine_tuning(folder, on=True)
    tuned = predict_own(folder, 200)
    assert tuned.tuning.tuned < tuned.tuning.untuned
    assert tuned.score < plain.score
    assert "% better" in tuned.tuning_words
    assert predict_own(folder, 200) == tuned
    set_fine_tuning(folder, on=False)
    assert predict_own(folder, 200) == plain
