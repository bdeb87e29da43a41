import json
import math
from pathlib import Path

import numpy as np
import pytest

from fedsense.rules.checks.krum import KrumCheck
from fedsense.rules.defences import DEFENCES
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Member, Reason
from fedsense.training.local_trainer import LocalTrainer
from fedsense.wire.messages import Conduct
from tests.core.tasks import (
    LearningTask,
    address,
    bare_methods,
    contributions,
    pay,
    reasons,
    run_on,
    update,
    weights,
)

PEERS = json.loads(Path(__file__).with_name("peer_results.json").read_text())["rounds"]
ACCEPTED = Reason.ACCEPTED


def result(defence, peer):
    updates = [update(*row) for row in zip(peer["values"], peer["exponents"], strict=True)]
    # Only FedAvg heeds rows.
    rows = None if defence == "none" else range(1, len(updates) + 1)
    return weights(run_on(bare_methods(4, defence), contributions(updates, rows))[1])


def judged(defence, kind, figures, method_state=None, **options):
    """The findings of a defence's last check on figures written by hand."""
    updates = [
        MeasuredUpdate(
            members=[Member(address=address(at), rows=1)], measurement=Measurement(**{kind: each})
        )
        for at, each in enumerate(figures)
    ]
    check = DEFENCES.build(defence, options).checks(True)[-1]
    return check.judge(updates, {} if method_state is None else method_state)


@pytest.mark.parametrize("peer", PEERS)
@pytest.mark.parametrize("defence", ["none", "median", "trimmed-mean", "multi-krum"])
def test_results_are_byzfls_to_one_unit(defence, peer, monkeypatch):
    # ByzFL's Krum counts one neighbour more than the published rule.
    published = KrumCheck.neighbours
    monkeypatch.setattr(KrumCheck, "neighbours", lambda self, count: published(self, count) + 1)
    assert result(defence, peer) == pytest.approx(peer["byzfl"][defence], abs=1.1)


@pytest.mark.parametrize("peer", PEERS)
def test_multi_krum_is_flowers_to_one_unit(peer):
    assert result("multi-krum", peer) == pytest.approx(peer["flower"]["multi-krum"], abs=1.1)


def test_multi_krum_drops_the_far_update_without_blame():
    given = contributions([update([value, 0]) for value in (10, 13, 17, 20, 110)])
    decision, state = run_on(bare_methods(defence="multi-krum"), given)
    # With two neighbours each: 9 + 49, 9 + 16, 9 + 16, 9 + 49 and 8,100 + 8,649.
    assert [each.measurement.exact["krum"] for each in decision.verdicts] == [7, 5, 5, 7, 129]
    assert (weights(state), decision.verdicts[4].conduct) == ([15, 0], Conduct.NEUTRAL)


@pytest.mark.parametrize("gap", [0, 0.377, 0.38, 0.45, 0.5, 0.6, 0.622, 0.623, 0.99])
def test_foolsgolds_integer_weight_is_the_published_logit(gap):
    finding = judged("foolsgold", "exact", [{"likeness": round((1 - gap) * ONE)}, {"likeness": 0}])[
        0
    ]
    expected = min(max(math.log(gap / (1 - gap)) + 0.5, 0), 1) if gap else 0
    assert (0 if finding.refusal else finding.scale / ONE) == pytest.approx(expected, abs=1e-5)


def test_foolsgold_drops_twins_pardons_their_neighbour_and_divides_by_everyone():
    rows = [[400, 0, 0], [800, 0, 0], [300, 400, 0], [0, 0, 400]]
    decision, state = run_on(bare_methods(3, "foolsgold"), contributions([update(r) for r in rows]))
    likeness = [verdict.measurement.exact["likeness"] / ONE for verdict in decision.verdicts]
    assert likeness == pytest.approx([1, 1, 0.6 * 0.6, 0], abs=2e-6)
    assert reasons(decision) == [Reason.LOOKALIKE] * 2 + [ACCEPTED] * 2
    assert weights(state) == [75, 100, 100]


def test_foolsgold_finds_sybils_by_their_sketched_history_when_one_round_hides_them():
    rng, methods, state, seen = (
        np.random.default_rng(0),
        bare_methods(9000, "foolsgold"),
        None,
        [],
    )
    aim = rng.normal(size=9000) * 50
    for _ in range(12):
        rows = rng.normal(size=(5, 9000)) * 100 + np.outer([1, 1, 0, 0, 0], aim)
        decision, state = run_on(methods, contributions([update(row) for row in rows]), state)
        seen.append(reasons(decision))
    assert (seen[0], seen[-1]) == ([ACCEPTED] * 5, [Reason.LOOKALIKE] * 2 + [ACCEPTED] * 3)
    assert {(each.dtype.name, len(each)) for each in state.private.values()} == {("int64", 2039)}


@pytest.mark.parametrize("blame", [False, True])
def test_a_round_of_nothing_but_copies_counts_only_if_nobody_is_blamed(blame):
    methods = bare_methods(defence={"name": "foolsgold", "blame": blame})
    decision, state = run_on(methods, contributions([update([3, 4])] * 3))
    assert (decision.void, weights(state), pay(decision)) == (blame, [0, 0], [0, 0, 0])


@pytest.mark.parametrize("blame", [False, True])
def test_roni_allows_a_rise_of_two_points(blame):
    rises = [{"error_rise": rise} for rise in (-5, 20_000, 20_001)]
    findings = judged("roni", "approximate", rises, blame=blame)
    assert [finding.refusal for finding in findings] == [None, None, Reason.RAISED_ERROR]
    assert findings[2].blame == blame


@pytest.mark.parametrize(
    ("defence", "reason"),
    [
        ("roni", Reason.RAISED_ERROR),
        ("roni+foolsgold", Reason.RAISED_ERROR),
        ("multi-krum", Reason.OUTLYING),
        ("fltrust", Reason.OPPOSED),
        ("accuracy-reputation", Reason.RAISED_ERROR),
    ],
)
def test_flipped_labels_are_refused_and_the_model_learns(defence, reason):
    task = LearningTask(defence={"name": defence})
    before = task.accuracy()
    assert reasons(task.advance([0, 0, 0, 0, 1]))[4] == reason
    assert task.accuracy() > before + 0.15


def test_fltrust_is_the_trust_weighted_mean_at_the_trusted_length():
    task = LearningTask(defence={"name": "fltrust"})
    base, updates = task.state.model, task.updates([0, 0, 0.3, 1])
    values, exponent = updates[0].sections["weights"]
    updates[0] = update(values, exponent + 3)
    trainer = LocalTrainer(task.reference.problem, task.reference.examples, ("trust", base.cid))
    trusted = trainer.change(base, 0)["weights"]
    rows = np.stack([each.floats()["weights"] for each in updates])
    directions = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    trust = np.maximum(directions @ trusted, 0)

    _, state = task.attempt(contributions(updates, rows=[1, 2, 3, 4]))

    change = state.model.floats["weights"] - base.floats["weights"]
    assert change == pytest.approx(
        trust @ directions * np.linalg.norm(trusted) / trust.sum(), abs=1e-5
    )


def test_fltrust_stretches_a_tiny_update_no_further_than_the_sum_allows():
    task = LearningTask(defence={"name": "fltrust"})
    values = task.updates([0])[0].sections["weights"].values
    decision, _ = task.attempt(contributions([update(values // 12_000)]))
    assert decision.verdicts[0].weights == {"weights": 2**37}


def test_accuracy_reputation_eliminates_for_good_after_the_set_number_of_strikes():
    method_state = {}

    def refusal(error):
        others = {"temporary_error": 100_000, "previous_error": 200_000}
        figures = [{"error": each} | others for each in (error, 100_000)]
        return judged("accuracy-reputation", "approximate", figures, method_state, strikes=2)[
            0
        ].refusal

    # At 0.26 the three gaps are 0.08, 0.16 and 0.06, which average the threshold of 0.1.
    assert [refusal(error) for error in (260_000, 261_000, 0, 900_000, 0)] == [
        None,
        Reason.RAISED_ERROR,
        None,
        Reason.RAISED_ERROR,
        Reason.ELIMINATED,
    ]
