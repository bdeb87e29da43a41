"""What checks declare, and what the round's context gives them."""

from dataclasses import replace

import numpy as np
import pytest

from fedsense.rules.checks import Guard, error_rates, personal_key, without_people
from fedsense.rules.checks.norm import NormCheck
from fedsense.rules.context import RoundContext
from fedsense.rules.defences import DEFENCES
from fedsense.rules.integers import ONE
from fedsense.rules.sketches import pairwise_cosines
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Member
from tests.core.tasks import LearningTask, address


@pytest.fixture(scope="module")
def context():
    task = LearningTask()
    names, updates = [address(at) for at in range(3)], task.updates([0, 0.3, 1])
    return RoundContext(task.state.model, names, updates, task.reference, {})


@pytest.mark.parametrize("defence", DEFENCES.names())
def test_the_declared_error_rates_are_the_figures_that_follow_the_error(
    defence, context, monkeypatch
):
    checks, kind = DEFENCES.build(defence).checks(True), context.reference.kind

    def figures():
        fresh = replace(context, private_state={})
        found = [check.measure(fresh) for check in checks]
        found += [
            it.measure_subset(fresh, fresh.base.floats) for it in checks if isinstance(it, Guard)
        ]
        return {name: it for each in found for name, it in each.items()}

    before, error = figures(), kind.error
    monkeypatch.setattr(kind, "error", lambda *given: 2 * error(*given))
    moved = {name for name, it in figures().items() if not np.array_equal(it, before[name])}

    assert moved == error_rates(checks)


def test_only_what_is_remembered_of_the_given_people_is_dropped():
    one, other = address(0), address(1)
    state = {one: 1, personal_key("passes", one): 2, other: 3, "grown": 4, "scale/0x10": 5}
    assert without_people(state, [one]) == {other: 3, "grown": 4, "scale/0x10": 5}


def test_shared_work_is_done_once_for_each_context(context):
    calls = []

    def count(of):
        calls.append(of)
        return len(of.updates)

    fewer = replace(context, updates=context.updates[:1])
    assert [each.once(count) for each in (context, context, fewer)] == [3, 3, 1]
    assert calls == [context, fewer]


def test_sketched_cosines_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 1000, (3, 50_000)) + np.outer([2, 1, -1], rng.normal(0, 1000, 50_000))
    found = pairwise_cosines(list(rows.astype(np.int16))) / ONE
    assert found == pytest.approx(np.corrcoef(rows), abs=0.04)


def test_norm_clipping_shrinks_long_updates_and_refuses_none():
    updates = [
        MeasuredUpdate(
            members=[Member(address=address(at), rows=1)],
            measurement=Measurement(exact={"norm": norm}),
        )
        for at, norm in enumerate([50, 100, 3000])
    ]
    findings = NormCheck().judge(updates, {})
    assert [(it.refusal, it.scale) for it in findings] == [(None, ONE)] * 2 + [(None, ONE // 20)]
