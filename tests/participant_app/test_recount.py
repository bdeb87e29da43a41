"""Spent privacy after a home has gone back in time."""

import shutil
from collections import Counter

import pytest

from fedsense.errors import FedsenseError
from fedsense.privacy.central import Calibration
from fedsense.spec.data import ReadOptions
from fedsense_participant import Participant
from fedsense_participant.jobs.manager import Listener
from fedsense_participant.participant import follow_link
from fedsense_participant.privacy.budget import Budget, BudgetMeter, OverBudgetError
from fedsense_participant.privacy.cost import Sent, lost_terms
from fedsense_participant.privacy.recount import recount_home
from fedsense_participant.storage.progress import State
from tests.core.tasks import settings
from tests.participant_app.stations import Published, write_station
from tests.participant_app.test_budget import TASK, send

CENTRAL = {"rounds": 3, "privacy": {"mode": "central", "epsilon": 2}, "train": {"steps": 5}}


@pytest.fixture
def budget(tmp_path):
    return Budget(tmp_path / "privacy.json")


def after(budget, *rounds, doubtful=None, task=TASK, rows=1):
    budget.catch_up("one", task, ReadOptions(), Sent(Counter(rounds), rows, doubtful))
    return budget.balance().tasks["one"]


def test_a_recount_adds_what_is_missing_once_and_never_lowers(budget):
    meter = BudgetMeter(budget, "one", TASK)
    send(meter, 0)
    send(meter, 1)
    assert after(budget, 1, doubtful=2).updates == 2
    # Round 2's update was never given a receipt, and must not stand in for round 3's.
    assert after(budget, 1, 3).updates == after(budget, 1, 3).updates == 3
    assert after(budget, 1, 1, 3).epsilon == Calibration(TASK).epsilon(4)


def test_an_open_round_counts_where_others_were_forgotten(budget):
    assert after(budget, 1, 2, doubtful=3).updates == 3


def test_an_account_in_the_released_format_is_not_charged_twice(budget, tmp_path):
    account = '{"name": "test", "mode": "central", "rows": 1, "updates": 2, "epsilon": 1.4}'
    (tmp_path / "privacy.json").write_text(f'{{"format": 1, "tasks": {{"one": {account}}}}}')
    assert after(budget, 1, 2).updates == 2
    assert after(budget, 1, 2, 3).updates == 3


def test_a_task_whose_hidden_count_is_lost_is_spent_in_full(budget):
    masked = {"mode": "local", "epsilon": 2, "secure_aggregation": True}
    task = settings(rounds=4, privacy=masked, train={"batch_size": 65_536, "steps": 1})
    spent = after(budget, 1, task=task, rows=None)
    assert (spent.updates, spent.epsilon) == (4, pytest.approx(2))


def test_a_round_that_a_restored_platform_repeats_is_paid_for_again(budget):
    meter = BudgetMeter(budget, "one", TASK)
    for model in (0, 1, 0):
        send(meter, model)
    assert after(budget, 1).updates == 3


def test_a_file_that_is_lost_under_a_running_agent_is_recounted(budget, tmp_path):
    recounts = []
    meter = BudgetMeter(budget, "one", TASK, recount=lambda: recounts.append(1) or {})
    send(meter, 0)
    send(meter, 1)
    (tmp_path / "privacy.json").unlink()
    send(meter, 2)
    assert (len(recounts), budget.balance().tasks["one"].updates) == (2, 3)


def test_a_task_that_cannot_be_checked_counts_in_full_against_the_limit(budget):
    budget.set_limit(50)
    with pytest.raises(OverBudgetError, match="cannot be checked"):
        send(BudgetMeter(budget, "one", TASK, recount=lambda: {"other": lost_terms(7)}), 0)
    send(BudgetMeter(budget, "one", TASK), 0)


def test_an_agent_goes_on_when_its_file_is_lost_in_a_round(platform, tmp_path):
    task, me = Published(platform.settings, tmp_path, **CENTRAL), Participant(tmp_path / "home")
    folder = me.enrol(follow_link(task.url), write_station(tmp_path / "own.csv"), ReadOptions())

    class Losing(Listener):
        def changed(self, folder, progress):
            if (progress.state, progress.round) == (State.TRAINING, 2):
                (me.home.path / "privacy.json").unlink()

    me.take_part(folder, Losing())
    assert len(folder.receipts) == 3
    assert me.home.budget.balance().spent == pytest.approx(2)


def test_a_restored_home_counts_a_task_that_it_never_knew_before_it_sends(platform, tmp_path):
    known, forgotten = (Published(platform.settings, tmp_path, **CENTRAL) for _ in range(2))
    me, file = Participant(tmp_path / "home"), write_station(tmp_path / "own.csv")
    me.home.budget.set_limit(2.5)
    me.enrol(follow_link(known.url), file, ReadOptions())
    shutil.copytree(tmp_path / "home", tmp_path / "backup")
    me.take_part(me.enrol(follow_link(forgotten.url), file, ReadOptions()))
    assert me.home.budget.balance().spent == pytest.approx(2)

    restored = Participant(tmp_path / "backup")
    with pytest.raises(FedsenseError, match=r"past your budget of 2\.5"):
        restored.take_part(folder := restored.home.task())
    assert not len(folder.receipts)
    assert restored.home.budget.balance().spent == pytest.approx(2)

    (me.home.path / "privacy.json").unlink()
    assert recount_home(me.home.budget, me.home.path) == {}
    assert me.home.budget.balance().spent == pytest.approx(2)
    known.stop()
