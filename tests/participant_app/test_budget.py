"""A home's privacy budget."""

import threading
from contextlib import suppress

import numpy as np
import pytest

from fedsense.errors import BadInputError, FedsenseError, NoUpdateError
from fedsense.privacy.central import Calibration
from fedsense.privacy.local import Plan
from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.spec.data import ReadOptions
from fedsense.wire.model import Model
from fedsense_participant import Participant
from fedsense_participant.enrolment import Intent
from fedsense_participant.participant import follow_link
from fedsense_participant.privacy.budget import Budget, BudgetMeter, OverBudgetError
from fedsense_participant.web.server import serving
from tests.core.tasks import settings
from tests.participant_app.stations import Published, write_station
from tests.participant_app.test_guards import admitted, bare

TASK = settings(rounds=4, privacy={"mode": "central", "epsilon": 2})


@pytest.fixture
def budget(tmp_path):
    return Budget(tmp_path / "privacy.json")


def send(meter, model):
    return meter.paid(
        Model({"weights": np.array([model], np.int32)}), model + 1, 1, lambda: "update"
    )


def test_tasks_share_one_budget_and_stop_short_of_it(budget):
    budget.set_limit(3.5)
    one, other = BudgetMeter(budget, "one", TASK), BudgetMeter(budget, "other", TASK)
    for model in range(4):
        send(one, model)
    with pytest.raises(NoUpdateError, match="all the updates"):
        send(one, 4)
    send(other, 0)
    send(other, 1)
    with pytest.raises(OverBudgetError, match=r"budget of 3\.5"):
        send(other, 2)
    assert budget.balance().spent == pytest.approx(2 + Calibration(TASK).epsilon(2))


def test_a_void_round_is_free_until_a_restart_loses_the_update(budget):
    meter = BudgetMeter(budget, "one", TASK)
    send(meter, 0)
    send(meter, 0)
    assert budget.balance().tasks["one"].updates == 1
    send(BudgetMeter(budget, "one", TASK), 0)
    assert budget.balance().tasks["one"].updates == 2


def test_agents_that_train_at_once_cannot_both_take_the_last_of_it(budget):
    budget.set_limit(1.5 * Calibration(TASK).epsilon(1))
    both_training, sent = threading.Barrier(2), []

    def race(name):
        with suppress(OverBudgetError):
            base = Model({"weights": np.zeros(1, np.int32)})
            sent.append(BudgetMeter(budget, name, TASK).paid(base, 1, 1, both_training.wait))

    racers = [threading.Thread(target=race, args=(name,)) for name in "ab"]
    for each in racers:
        each.start()
    for each in racers:
        each.join()
    assert len(sent) == len(budget.balance().tasks) == 1


def test_two_agents_of_one_task_are_both_charged(budget):
    base = Model({"weights": np.zeros(1, np.int32)})
    BudgetMeter(budget, "one", TASK).paid(
        base, 1, 1, lambda: send(BudgetMeter(budget, "one", TASK), 1)
    )
    assert budget.balance().tasks["one"].updates == 2


def test_the_budget_owns_up_to_whom_central_privacy_trusts(budget):
    send(BudgetMeter(budget, "one", TASK), 0)
    assert "does not hold against that platform" in budget.balance().words


def test_a_budget_for_a_reading_counts_overlapping_windows_and_held_readings(budget):
    data = {"features": ["a"], "target": "a", "window": 10, "time": "t", "step": "1h"}
    window, reading = (
        settings(kind="forecast", rounds=1, data=data, privacy={"mode": "local", "unit": unit})
        for unit in ("window", "reading")
    )
    budget.set_limit(10, per_reading=True)
    for meter in (
        BudgetMeter(budget, "a", window),
        BudgetMeter(budget, "b", reading, ReadOptions(hold="1d")),
    ):
        with pytest.raises(OverBudgetError, match="for a single reading"):
            send(meter, 0)
    send(BudgetMeter(budget, "c", reading), 0)
    assert budget.balance().left == pytest.approx(2.16, abs=0.1)

    budget.set_limit(16)
    send(BudgetMeter(budget, "a", window), 0)
    assert budget.balance().spent <= 16 < 100 < budget.balance().spent_per_reading


def test_a_task_without_noise_is_owned_up_to_and_refused_under_a_budget(budget):
    plain = BudgetMeter(budget, "plain", settings())
    send(plain, 0)
    assert "no epsilon covers" in budget.balance().words
    budget.set_limit(100)
    with pytest.raises(OverBudgetError, match="adds no noise"):
        send(plain, 1)


def test_a_damaged_record_is_not_a_fresh_budget(budget, tmp_path):
    (tmp_path / "privacy.json").write_text('{"limit": 3, "tas')
    with pytest.raises(BadInputError, match="privacy budget"):
        send(BudgetMeter(budget, "one", TASK), 0)


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_an_agent_stops_before_its_budget_and_goes_on_from_there_after_a_restart(
    platform, tmp_path
):
    task = Published(platform.settings, tmp_path, rounds=4, privacy={"mode": "local", "epsilon": 4})
    me = Participant(tmp_path / "home")
    me.home.budget.set_limit(3.2)
    folder = me.enrol(follow_link(task.url), write_station(tmp_path / "own.csv"), ReadOptions())
    with pytest.raises(FedsenseError, match=r"past your budget of 3\.2"):
        me.take_part(folder)
    (before,) = me.home.budget.balance().tasks.values()
    assert before.updates == len(folder.receipts) == 2
    with task.operator() as operator, pytest.raises(BadInputError, match="promised for 4 rounds"):
        operator.top_up(task.id, 1)

    again = Participant(tmp_path / "home")
    again.set_intent(folder, Intent("pause"))
    with serving(again) as app:
        session, form = admitted(app)
        page = session.get(bare(app, "/privacy")).text
        assert f"{3.2 - before.epsilon:.3g}" in page
        assert "For a single reading" in page
        assert "number from 0" in session.post(bare(app, "/privacy"), form | {"budget": "nan"}).text
        session.post(bare(app, "/privacy"), form | {"budget": "4"})
    again.set_intent(folder, Intent("take-part"))
    again.take_part(folder)
    (after,) = again.home.budget.balance().tasks.values()
    assert (after.updates, after.rows) == (4, before.rows)
    assert 3.9 < after.epsilon == Plan(folder.offer.spec.settings, after.rows).epsilon(4) <= 4
    reader = folder.platform()
    reports = [
        Report.parse(reader.get(it.report, LARGEST_REPORT_BYTES)) for it in reader.rounds(task.id)
    ]
    assert {it.submission.rows for report in reports for it in report.receipts} == {after.rows}
    assert {it.total_ms for report in reports for it in report.timings.values()} == {0}
