from itertools import permutations

import numpy as np
import pytest
from torch import nn

from fedsense.errors import BadInputError
from fedsense.learner import DivergedError, Learner
from fedsense.round.contribution import Contribution
from fedsense.round.run import replay_decision
from fedsense.round.state import ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate, Member, Reason
from fedsense.wire.messages import Conduct
from fedsense.wire.model import Model
from fedsense.wire.records import Record
from fedsense.wire.update import Update
from tests.core.plug_ins import install
from tests.core.tasks import (
    LearningTask,
    address,
    bare_methods,
    contributions,
    pay,
    readings,
    reasons,
    run_on,
    update,
    weights,
)

REWARD = 100_000_000


def test_the_step_is_the_weighted_mean_rounded_down_once():
    given = contributions([update([4, -1]), update([1, 0], exponent=3)], rows=[30, 10])
    decision, state = run_on(bare_methods(), given)
    assert weights(state) == [5, -1]
    assert [verdict.weights["weights"] for verdict in decision.verdicts] == [3 << 20, 8 << 20]


def test_a_claim_of_a_billion_rows_counts_as_the_usual_number():
    given = contributions([update([8, 0])] * 3 + [update([0, 8])], rows=[10, 10, 10, 10**9])
    assert weights(run_on(bare_methods(), given)[1]) == [6, 2]


def test_two_members_of_one_contribution_weigh_and_earn_as_two():
    pair = Contribution([Member(address=address(at), rows=10) for at in (2, 3)], update([8, 0]))
    decision, state = run_on(bare_methods(), [pair, *contributions([update([0, 8])] * 2)])
    assert weights(state) == [4, 4]
    assert decision.verdicts[2].pay == (REWARD // 4, REWARD // 4)


def test_neither_member_is_blamed_for_their_shared_fault():
    pair = Contribution([Member(address=address(at), rows=10) for at in (2, 3)], Reason.UNREADABLE)
    decision, _ = run_on(
        bare_methods(), [pair, *contributions([update([0, 8]), Reason.UNREADABLE])]
    )
    assert [each.conduct for each in decision.verdicts] == [
        Conduct.GOOD,
        Conduct.BAD,
        Conduct.NEUTRAL,
    ]


@pytest.mark.parametrize(("rows", "min_updates"), [([0, 0], 1), ([10, 10], 3)])
def test_a_void_round_leaves_no_trace(rows, min_updates):
    given = contributions([update([4, 0]), update([0, 4])], rows)
    decision, state = run_on(bare_methods(min_updates=min_updates), given)
    assert decision.void
    assert (weights(state), pay(decision), state.public) == ([0, 0], [0, 0], {})
    assert {verdict.conduct for verdict in decision.verdicts} == {Conduct.NEUTRAL}


@pytest.mark.parametrize("defence", ["default", "none", "median", "foolsgold", "multi-krum"])
def test_an_update_on_no_rows_counts_for_nothing(defence):
    given = contributions([update([4, 0]), update([0, 4])], rows=[0, 10])
    decision, state = run_on(bare_methods(defence=defence, min_updates=2), given)
    assert reasons(decision) == [Reason.NO_ROWS, Reason.ACCEPTED]
    assert weights(state) == [0, 4]


def test_a_round_that_nobody_attends_is_void():
    assert run_on(bare_methods(defence="default"), [])[0].void


def test_negative_rows_are_refused():
    with pytest.raises(BadInputError, match=r"rows: .*greater than or equal to 0"):
        Member.parse({"address": address(0), "rows": -1})


def test_a_zero_update_among_five_earns_nothing_and_no_blame():
    task = LearningTask()
    zero = update(np.zeros(task.state.model.sizes["weights"]))
    decision, _ = task.attempt(contributions([*task.updates([0] * 4), zero]))
    assert reasons(decision) == [Reason.ACCEPTED] * 4 + [Reason.EMPTY]
    assert (pay(decision)[4], decision.verdicts[4].conduct) == (0, Conduct.NEUTRAL)


@pytest.mark.parametrize("wild", [update([1, 1], exponent=16), update([0, 1000])])
def test_an_update_out_of_range_is_refused_without_a_filter(wild):
    near_the_top = ServerState(Model({"weights": np.array([0, 2**31 - 100], np.int32)}))
    decision, state = run_on(bare_methods(), contributions([update([4, 2]), wild]), near_the_top)
    assert reasons(decision) == [Reason.ACCEPTED, Reason.OUT_OF_RANGE]
    assert weights(state) == [4, 2**31 - 98]


@pytest.mark.parametrize("defence", ["none", "default", "median", "roni"])
def test_an_update_that_overflows_the_loss_leaves_the_result_of_the_others(defence):
    task = LearningTask(defence={"name": defence}, model={"hidden": [16] * 12})
    honest = task.updates([0] * 4)
    huge = update(np.full(task.state.model.sizes["weights"], 32_767), exponent=15)
    huge = Update({**task.updates([0] * 5)[4].sections, **huge.sections})

    decision, state = task.attempt(contributions([*honest, huge]))

    assert not decision.verdicts[4].accepted
    assert state.model.content == task.attempt(contributions(honest))[1].model.content
    assert np.isfinite(task.reference.loss(state.model.floats))


def test_a_change_that_is_not_a_number_is_never_sent():
    task = LearningTask()
    change = {"weights": np.full_like(task.state.model.floats["weights"], np.nan)}
    with pytest.raises(DivergedError):
        Learner(task.methods.definition, readings(0), address(0)).encode(change)


@pytest.mark.parametrize("defence", ["default", "roni+foolsgold"])
def test_five_updates_in_all_120_orders_give_one_result(defence):
    task = LearningTask(defence={"name": defence})
    given = contributions(task.updates([0, 0, 0, 0.2, 1]), rows=[10, 20, 30, 40, 50])
    results = [task.attempt(order) for order in permutations(given)]
    assert not results[0][0].void
    assert len({(d.to_bytes(), s.model.content, s.packed_private) for d, s in results}) == 1


@pytest.mark.parametrize("defence", ["default", "fltrust", "accuracy-reputation", "foolsgold"])
def test_the_published_measurements_alone_give_the_same_decision(defence):
    task = LearningTask(defence={"name": defence})
    decision = task.advance([0, 0, 0, 0, 1])
    recorded = type(decision).parse(decision.to_bytes()).verdicts
    measured = [
        MeasuredUpdate(members=each.members, measurement=each.measurement) for each in recorded
    ]
    worth = {verdict.name: verdict.worth for verdict in recorded}
    replayed = replay_decision(
        task.methods, {}, measured, worth, Participation(selected=list(worth))
    )
    assert replayed == decision


class Normalised(Record):
    def build(self, dimensions):
        return nn.Sequential(
            nn.Flatten(), nn.Linear(8, 1), nn.BatchNorm1d(1), nn.Linear(1, dimensions.outputs)
        )


@pytest.fixture
def normalised(tmp_path, monkeypatch):
    """A task on a plug-in model. Its buffers are one running mean and one running variance."""
    install(monkeypatch, tmp_path, model={"bn": Normalised})
    return lambda defence: LearningTask(model={"type": "bn"}, defence={"name": defence})


def with_statistics(mean, variance, counter=0):
    given = update([1] * 15, buffers=[mean * 256, variance * 256], counters=[counter])
    given.sections["buffers"] = given.sections["buffers"]._replace(exponent=8)
    return given


def test_running_means_0_and_4_with_weights_3_to_1_give_1(normalised):
    given = contributions([with_statistics(0, 0), with_statistics(4, 0)], rows=[30, 10])
    _, state = normalised("none").attempt(given)
    assert state.model.floats["buffers"].tolist() == [1, 1]


def test_the_batch_counter_stays_one_integer_outside_norms_and_clipping(normalised):
    task = normalised("default")
    updates = task.updates([0] * 5)
    longer = updates[0].sections["weights"]
    updates[0].sections["weights"] = longer._replace(exponent=longer.exponent + 1)

    decision, state = task.attempt(contributions(updates))

    task.reference.network.load(state.model.floats)
    counter = task.reference.network.module[2].num_batches_tracked
    assert (counter.item(), counter.shape, counter.is_floating_point()) == (10, (), False)
    norm = np.linalg.norm(longer.values.astype(float)) * 2 ** (longer.exponent + 1)
    assert decision.verdicts[0].measurement.exact["norm"] == pytest.approx(norm, rel=1e-4)


@pytest.mark.parametrize("wrong", [with_statistics(0, -2), with_statistics(0, 0, counter=-1)])
def test_a_negative_variance_or_count_is_refused_without_a_filter(normalised, wrong):
    decision, state = normalised("none").attempt(contributions([with_statistics(4, 1), wrong]))
    assert reasons(decision) == [Reason.ACCEPTED, Reason.OUT_OF_RANGE]
    assert state.model.floats["buffers"].tolist() == [4, 2]


def test_every_verdict_comes_with_advice():
    assert all(reason.advice.endswith(".") for reason in Reason)
