"""Crowds in which each person holds nearly one class of a few."""

import numpy as np
import pytest

from fedsense.data.examples import Examples
from fedsense.learner import Learner
from fedsense.round.state import ServerState
from fedsense.rules.integers import ONE
from fedsense.rules.v1.class_split import bias_skew, find_split
from fedsense.rules.verdicts import Reason
from fedsense.task.draft import draft_task, reference_evaluator
from fedsense.task.methods import load_methods
from fedsense.wire.layout import Layer
from tests.core.tasks import VERSION_1, address, contributions, reasons, run_on, settings

LABELS = np.array(list("abcd"))
CHANNELS = 12
# Like seasons: two classes lie far apart, and the other two are alike, between them.
_RNG = np.random.default_rng(0)
CENTRES = np.outer([1.2, 0, -1.2, 0], _RNG.normal(size=CHANNELS)) + _RNG.normal(0, 0.15, (4, 12))
HELD = [0] * 6 + [2] * 6 + [1] * 2 + [3] * 2
EVEN = [None] * len(HELD)


def readings(seed, held=None):
    rng = np.random.default_rng(seed)
    which = rng.integers(len(LABELS), size=240)
    if held is not None:
        which[rng.integers(20) :] = held
    values = CENTRES[which] + rng.normal(size=(len(which), CHANNELS))
    return Examples(values.astype(np.float32), np.arange(len(which)), 1, LABELS[which])


def decisions(held, *, flipped=(), reference=True, rounds=6, defence=VERSION_1):
    data = {"features": [f"x{at}" for at in range(CHANNELS)], "target": "y", "window": 1}
    train = {"optimizer": "sgd", "lr": 0.1, "steps": 8}
    data |= {} if reference else {"reference_rows": 0}
    task = settings(
        data=data, defence=defence, model={"hidden": [32]}, train=train, payout={"name": "equal"}
    )
    draft = draft_task(task, readings(1000), seed=1)
    definition = draft.definition
    evaluator = reference_evaluator(definition, draft.reference) if reference else None
    methods, state = load_methods(definition), ServerState(draft.model)
    learners = [Learner(definition, readings(at, own), address(at)) for at, own in enumerate(held)]
    for number in range(1, rounds + 1):
        changes = [learner.change(state.model, number) for learner in learners]
        for at in flipped:
            changes[at] = {"weights": -changes[at]["weights"]}
        given = contributions([methods.codec.quantise(change) for change in changes])
        decision, state = run_on(methods, given, state, evaluator)
        yield decision


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.parametrize("held", [HELD, [0, 0, 0, 2, 1], [0, 1, 2, 3]])
@pytest.mark.parametrize("defence", ["default", "version-1"])
def test_everyone_is_paid_in_every_round(defence, held, reference):
    for decision in decisions(held, reference=reference, defence={"name": defence}):
        assert set(reasons(decision)) == {Reason.ACCEPTED}


def test_flipped_signs_are_refused_and_the_smallest_clusters_are_not():
    flipped = (0, 1, 6, 7)
    expected = [Reason.BACKWARDS if at in flipped else Reason.ACCEPTED for at in range(len(HELD))]
    for decision in decisions(HELD, flipped=flipped):
        assert reasons(decision) == expected


@pytest.mark.parametrize(("held", "split"), [(HELD, True), (EVEN, False)])
def test_attackers_do_not_make_an_even_crowd_seem_split(held, split):
    (first,) = decisions(held, flipped=range(5), rounds=1)
    assert ("favour" in first.verdicts[0].measurement.exact) == split


def crowd(classes):
    """Each update raises the row of its own class."""
    updates = [np.repeat(np.arange(4) == own, 8).astype(np.int16) * 32767 for own in classes]
    pairs = np.where(np.equal.outer(classes, classes), ONE, 0)
    return pairs, updates, Layer(slice(0, 32), 4, 8)


def test_the_finding_stands_until_a_round_is_twice_as_large():
    private_state = {}
    rounds = [[0, 0, 0], [0, 0, 1, 1, 2], [0, 0, 1, 1, 2, 2], [0] * 11, [0] * 12]
    found = [find_split(*crowd(classes), private_state) for classes in rounds]
    assert found == [False, False, True, True, False]


def test_clusters_of_updates_with_many_patterns_are_no_split():
    pairs, *_ = crowd([0, 0, 1, 1, 2, 2])
    varied = np.random.default_rng(0).integers(-32768, 32767, (6, 256), np.int16)
    assert not find_split(pairs, varied, Layer(slice(0, 256), 4, 64), {})


@pytest.mark.parametrize(
    ("biases", "expected"),
    [([32767, 0, 0, 0], 577_350), ([0, 9, 9, 9], -577_351), ([5, 5, -5, -5], 0), ([7] * 4, 0)],
)
def test_bias_skew_is_the_skewness_of_the_biases(biases, expected):
    layer = Layer(slice(0, 0), 4, 0, bias=slice(0, 4))
    assert bias_skew(np.array(biases, np.int16), layer) == pytest.approx(expected, abs=ONE // 100)


@pytest.mark.parametrize(("classes", "split"), [(4, True), (10, False)])
def test_updates_of_two_patterns_are_narrow_only_among_few_classes(classes, split):
    pairs, *_ = crowd([0, 0, 1, 1, 2, 2])
    rows = np.zeros((classes, 2), np.int16)
    rows[:4] = [[900, 0], [-900, 0], [0, 500], [0, -500]]
    layer = Layer(slice(0, rows.size), classes, 2)
    assert find_split(pairs, [rows.ravel()] * 6, layer, {}) == split
