"""The default filter's promises of simplicity, and evidence that no agent would send."""

import json
from dataclasses import replace

import numpy as np
import pytest

from fedsense.data.projections import random_projection
from fedsense.round.run import replay_decision, run_round
from fedsense.round.state import RoundInputs
from fedsense.rules.checks import SUBSET
from fedsense.rules.defences import DEFENCES
from fedsense.rules.integers import CEILING, ONE
from fedsense.rules.participation import Participation
from fedsense.rules.v2.guard import ModelGuard
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Member, Reason
from fedsense.wire.layout import DATA_SKETCH, EVIDENCE, PROBE, PROBE_FEATURES, WEIGHTS
from fedsense.wire.update import MAX_EXPONENT, Section, Update
from tests.core.tasks import LearningTask, address, contributions, reasons

# Each is repeated to fill a section.
CRAFTED = {
    "zeros": ([0], 0),
    "least": ([1], 0),
    "highest": ([32_767], MAX_EXPONENT),
    "lowest": ([-32_768], MAX_EXPONENT),
    "swinging": ([32_767, -32_768, 0], MAX_EXPONENT),
}


def numbers(options, path=()):
    """Every option at any depth, by its path."""
    if not isinstance(options, dict):
        return {path: options}
    return {k: v for name, it in options.items() for k, v in numbers(it, (*path, name)).items()}


def test_there_are_at_most_twenty_tunable_numbers_and_the_spec_states_each():
    definition = LearningTask().methods.definition
    tunable = numbers(definition.method(DEFENCES).model_dump())
    stated = numbers(json.loads(definition.to_bytes())["settings"]["defence"])

    assert 0 < len(tunable) <= 20
    assert {type(value) for value in tunable.values()} == {int}
    assert stated == tunable | {("name",): "default"}


def with_section(update, name, pattern, exponent):
    values = np.resize(np.array(pattern, np.int16), len(update.sections[name].values))
    return Update({**update.sections, name: Section(values, exponent)})


@pytest.fixture(scope="module")
def second_round():
    task = LearningTask()
    task.advance([0] * 5)
    return task, task.updates([0] * 5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 5], ids=["from one", "from all"])
@pytest.mark.parametrize("craft", CRAFTED)
@pytest.mark.parametrize("section", EVIDENCE)
def test_crafted_evidence_breaks_no_round_and_never_reaches_the_model(
    second_round, section, craft, count
):
    task, updates = second_round
    crafted = [with_section(it, section, *CRAFTED[craft]) for it in updates[:count]]

    decision, state = task.attempt(contributions(crafted + updates[count:]))

    assert reasons(decision)[count:] == [Reason.ACCEPTED] * (5 - count)
    assert not any(state.model.sections[name].any() for name in EVIDENCE)
    verdicts = type(decision).parse(decision.to_bytes()).verdicts
    # A figure that is not a number is written as the ceiling, which would pass for great skill.
    assert all(CEILING not in it.measurement.approximate.values() for it in verdicts)
    measured = [MeasuredUpdate(members=it.members, measurement=it.measurement) for it in verdicts]
    worth = {it.name: it.worth for it in verdicts}
    everyone = Participation(selected=list(worth))
    assert replay_decision(task.methods, task.state.public, measured, worth, everyone) == decision


@pytest.mark.parametrize("remainder", [0, 1])
def test_a_probe_whose_terms_cancel_gets_no_skill_from_rounding(second_round, remainder):
    task, updates = second_round
    signs = np.sign(random_projection(8, 96, "probe/window"))
    rows = np.zeros((2 * PROBE_FEATURES + 1, 2))
    # So small a window gives some features twice.
    for pair in np.argwhere(np.triu(signs.T @ signs == 8, 1)):
        rows[32 + pair, 0] += 10_000, -10_000
    rows[32, 0] += remainder
    rows[PROBE_FEATURES + 1 :] = rows[:PROBE_FEATURES]
    crafted = with_section(updates[0], PROBE, np.r_[rows.ravel(), 0, 0, 0], 0)

    decision, _ = task.attempt(contributions([crafted, *updates[1:]]))

    figures = decision.verdicts[0].measurement.approximate
    assert max(abs(figures["skill"]), abs(figures["fitted_skill"])) <= 20_000 * remainder


def test_keys_that_withhold_their_data_sketch_count_as_one(second_round):
    task, updates = second_round
    blank = [with_section(it, DATA_SKETCH, [0], 0) for it in updates[:3]]

    decision, _ = task.attempt(contributions(blank + updates[3:]))

    assert sorted(reasons(decision)[:3]) == [Reason.ACCEPTED] + [Reason.DUPLICATE] * 2


def test_evidence_beyond_any_scale_is_out_of_range(second_round):
    task, updates = second_round
    for section in EVIDENCE:
        wild = with_section(updates[0], section, [1], MAX_EXPONENT + 1)

        decision, _ = task.attempt(contributions([wild, *updates[1:]]))

        assert reasons(decision) == [Reason.OUT_OF_RANGE] + [Reason.ACCEPTED] * 4
        assert decision.verdicts[0].weights[WEIGHTS] == 0


@pytest.mark.parametrize(("loss", "counts"), [(9 * ONE, True), (CEILING, False)])
def test_a_low_error_clears_a_high_loss_but_not_one_that_overflows(loss, counts):
    figures = {"loss": ONE, "error": ONE // 2, "subset_loss": loss, "subset_error": ONE // 10}
    lone = MeasuredUpdate(
        members=(Member(address=address(0), rows=10),),
        measurement=Measurement(exact={SUBSET: 0}, approximate=figures),
    )

    assert [it.counts for it in ModelGuard().judge([lone], {})] == [counts]


@pytest.mark.parametrize(("size", "shrunken"), [(3, 1), (5, 3), (10, 4)])
def test_those_who_shrink_their_updates_get_nobody_refused(size, shrunken):
    def shrink(update):
        values, exponent = update.sections[WEIGHTS]
        return Update({**update.sections, WEIGHTS: Section(values // 16, exponent)})

    task = LearningTask()
    for _ in range(2):
        updates = task.updates([0] * size)
        sent = [*map(shrink, updates[:shrunken]), *updates[shrunken:]]
        decision, task.state = task.attempt(contributions(sent))

        assert reasons(decision)[shrunken:] == [Reason.ACCEPTED] * (size - shrunken)


def test_an_audit_finds_the_same_subsets_in_whatever_order_twins_arrived(second_round):
    task, updates = second_round
    inputs = RoundInputs(
        Participation(selected=[address(at) for at in range(6)]),
        contributions([*updates, updates[0]]),
        task.reference,
    )
    measured = run_round(task.methods, replace(task.state, public={}), inputs).measured
    replay = replace(inputs, recorded=measured[::-1])

    assert run_round(task.methods, replace(task.state, public={}), replay).measured == measured
