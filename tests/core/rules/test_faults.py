"""Wrong labels and shifted sensors, among people who really train a classifier."""

from dataclasses import replace

import numpy as np
import pytest

from fedsense.data.examples import Examples
from fedsense.learner import Learner
from fedsense.round.state import ServerState
from fedsense.rules.verdicts import Reason
from fedsense.task.draft import draft_task, reference_evaluator
from fedsense.task.methods import load_methods
from tests.core.tasks import VERSION_1, address, contributions, reasons, run_on, settings

LABELS = np.array(list("abcdef"))
CHANNELS, HONEST, FAULTY = 12, 9, 3
CENTRES = np.random.default_rng(0).normal(size=(len(LABELS), CHANNELS))


def readings(seed, classes=6):
    rng = np.random.default_rng(seed)
    which = rng.integers(classes, size=240)
    values = CENTRES[which] + rng.normal(size=(len(which), CHANNELS))
    return Examples(values.astype(np.float32), np.arange(len(which)), 1, LABELS[which])


def last_round(fleet, *, reference=True, rounds=4, defence=VERSION_1):
    data = {"features": [f"x{at}" for at in range(CHANNELS)], "target": "y", "window": 1}
    learning = {"model": {"hidden": [32]}, "train": {"lr": 0.01, "steps": 8}}
    task = settings(data=data, defence=defence, payout={"name": "equal"}, **learning)
    draft = draft_task(task, readings(1000), seed=1)
    definition = draft.definition.model_copy(update={"has_reference": reference})
    evaluator = reference_evaluator(definition, draft.reference) if reference else None
    methods, state = load_methods(definition), ServerState(draft.model)
    learners = [Learner(definition, examples, address(at)) for at, examples in enumerate(fleet)]
    for number in range(1, rounds + 1):
        given = contributions([learner.update(state.model, number) for learner in learners])
        decision, state = run_on(methods, given, state, evaluator)
    return decision


def fleet_with(fault):
    fleet = [readings(seed) for seed in range(HONEST + FAULTY)]
    return fleet[:HONEST] + [fault(examples) for examples in fleet[HONEST:]]


@pytest.mark.parametrize("shift", [-2, 2])
def test_sensors_with_a_wrong_zero_are_told_so(shift):
    fleet = fleet_with(lambda it: replace(it, readings=it.readings + shift))
    found = reasons(last_round(fleet))
    assert found[:HONEST] == [Reason.ACCEPTED] * HONEST
    assert (
        {Reason.MISCALIBRATED} <= set(found[HONEST:]) <= {Reason.MISCALIBRATED, Reason.IMPLAUSIBLE}
    )


def test_labels_that_traded_places_show_without_reference_data():
    def rotated(examples):
        return replace(examples, targets=np.roll(LABELS, 1)[LABELS.searchsorted(examples.targets)])

    verdicts = last_round(fleet_with(rotated), reference=False).verdicts
    swaps = [verdict.measurement.approximate["swap"] for verdict in verdicts]
    assert [verdict.accepted for verdict in verdicts] == [True] * HONEST + [False] * FAULTY
    assert max(swaps[:HONEST]) < 100_000 < 700_000 < min(swaps[HONEST:])


@pytest.mark.parametrize("defence", ["default", "version-1"])
def test_people_with_only_one_or_two_classes_are_paid(defence):
    fleet = [readings(seed) for seed in range(HONEST)] + [readings(50, 1), readings(51, 2)]
    assert set(reasons(last_round(fleet, defence={"name": defence}))) == {Reason.ACCEPTED}
