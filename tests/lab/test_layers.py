"""What each layer of the default filter does for a small fleet, whatever its numbers are."""

import numpy as np
import polars as pl
import pytest

from fedsense.rules.verdicts import Reason
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import reference_evaluator
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.messages import Conduct
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate_rounds

SITES, HOURS = 10, 700
TASK = """
name = "Warmth"
kind = "forecast"
payout.name = "equal"
train = {lr = 0.001, batch_size = 64, steps = 8}
model = {type = "mlp", hidden = [64, 32]}
fleet = {files = "site-*.csv", seed = 1}
[data]
reference = "reference.csv"
features = ["warmth", "light"]
target = "warmth"
window = 12
horizon = 3
"""
JUNK = {
    "shuffled": Reason.SHUFFLED,
    "invented": Reason.NO_SKILL,
    "stuck-sensor": Reason.STUCK,
    "wrong-unit": Reason.WRONG_UNITS,
}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """At each site, warmth follows the sun by some hours, and each has weather of its own."""
    folder, rng = tmp_path_factory.mktemp("warmth"), np.random.default_rng(0)
    for name in ["reference", *(f"site-{at}" for at in range(SITES))]:
        turns = 2 * np.pi * (np.arange(HOURS) / 24 + rng.random())
        weather = np.convolve(rng.normal(size=HOURS + 47), 0.9 ** np.arange(48), "valid")
        warmth = 15 + rng.normal() + rng.uniform(3, 5) * np.sin(turns - 1) + 0.5 * weather
        light = 50 + 30 * np.sin(turns) + rng.normal(0, 5, HOURS)
        pl.DataFrame({"warmth": warmth, "light": light}).write_csv(folder / f"{name}.csv")
    (folder / "task.toml").write_text(TASK)
    return folder / "task.toml"


class Run:
    """`odd` and `honest` hold each round's verdicts: on attackers and latecomers, and the rest."""

    def __init__(self, task, rounds, *overrides):
        file = read_task_file(task, [f"rounds={rounds}", *overrides])
        fleet = assemble_fleet(file, simulated=True)
        odd = {site.address for site in fleet.sites if site.attack or site.joins > 1}
        records, models = zip(*simulate_rounds(fleet), strict=True)
        verdicts = [record.decision.verdicts for record in records]
        self.odd = [[it for it in each if it.name in odd] for each in verdicts]
        self.honest = [[it for it in each if it.name not in odd] for each in verdicts]
        reference = reference_evaluator(fleet.draft.definition, fleet.draft.reference)
        self.errors = [reference.score(model.floats) / reference.baseline() for model in models]


def attackers(attack, count, **options):
    more = "".join(f", {name}={value}" for name, value in options.items())
    return f'fleet.attackers=[{{attack="{attack}", count={count}{more}}}]'


def reasons(rounds):
    return {verdict.reason for verdicts in rounds for verdict in verdicts}


def paid(rounds):
    return sum(sum(verdict.pay) for verdicts in rounds for verdict in verdicts)


@pytest.mark.parametrize("count", [2, 6], ids=["a few", "a majority"])
@pytest.mark.parametrize("junk", JUNK)
def test_a_junk_file_is_refused_with_its_reason_and_no_blame(task, junk, count, request):
    if (junk, count) == ("invented", 6):
        known = "Of six sets of invented waves, some do predict the reference."
        request.applymarker(pytest.mark.xfail(reason=known, strict=True))
    run = Run(task, 2, attackers(junk, count))

    assert reasons(run.odd) == {JUNK[junk]}
    assert {verdict.conduct for verdict in run.odd[0]} == {Conduct.NEUTRAL}
    assert paid(run.odd) == 0
    assert reasons(run.honest) == {Reason.ACCEPTED}


def test_a_mended_file_is_paid_from_the_next_round(task):
    run = Run(task, 4, attackers("wrong-unit", 1, on=2, off=2))

    assert paid(run.odd[:2]) == 0
    for (mended,), others in zip(run.odd[2:], run.honest[2:], strict=True):
        assert mended.pay[0] == pytest.approx(others[0].pay[0], abs=1)


@pytest.mark.parametrize("disguise", [{}, {"share": 0.9, "noise": 0.0005}], ids=["plain", "cut"])
def test_one_file_under_most_of_the_keys_is_paid_once(task, disguise):
    run = Run(task, 3, attackers("one-file", 6, **disguise))

    assert reasons(run.odd) == {Reason.ACCEPTED, Reason.DUPLICATE}
    assert reasons(run.honest) == {Reason.ACCEPTED}
    for keys, others in zip(run.odd, run.honest, strict=True):
        assert paid([keys]) == pytest.approx(others[0].pay[0], abs=1)


@pytest.mark.parametrize("attack", ["free-ride", "sign-flip"])
def test_a_replay_or_a_sign_flip_is_refused_after_honest_rounds(task, attack):
    run = Run(task, 7, attackers(attack, 3, from_round=4))

    assert reasons(run.odd[:3]) == reasons(run.honest) == {Reason.ACCEPTED}
    assert Reason.ACCEPTED not in reasons(run.odd[3:5])
    assert paid(run.odd[3:]) <= 0.05 * paid(run.odd[3:] + run.honest[3:])
    assert run.errors[-1] < run.errors[2] < 1


def test_nobody_in_an_honest_fleet_is_often_refused_once_the_model_has_settled(task):
    run = Run(task, 14)

    refused = np.array([[not it.accepted for it in verdicts] for verdicts in run.honest])
    assert refused.mean() <= 0.02
    assert refused.mean(axis=0).max() <= 0.15


def test_latecomers_are_paid_from_their_first_round(task):
    run = Run(task, 8, "fleet.uneven=[{count=2, joins=5}]")

    assert [len(verdicts) for verdicts in run.odd] == [0] * 4 + [2] * 4
    assert reasons(run.odd) == {Reason.ACCEPTED}


def test_the_guard_holds_the_model_and_leaves_pay_alone(task):
    """Where nearly all do the same harm, screening takes that for what is usual."""
    crowd = attackers("sign-flip", SITES - 1)
    run, unguarded = Run(task, 1, crowd), Run(task, 1, crowd, 'defence.name="none"')

    assert run.errors[0] <= 1 < unguarded.errors[0]
    assert {verdict.weights[WEIGHTS] for verdict in run.odd[0]} == {0}
    assert [verdict.pay for verdict in run.odd[0]] == [it.pay for it in unguarded.odd[0]]


def test_sensors_side_by_side_are_not_taken_for_one_file(task, tmp_path):
    rng, site = np.random.default_rng(1), pl.read_csv(task.with_name("site-0.csv"))
    for at in range(4):
        (site + pl.DataFrame(rng.normal(0, 0.08, site.shape))).write_csv(tmp_path / f"{at}.csv")

    run = Run(task, 2, f'fleet.files="{tmp_path}/*.csv"')

    assert reasons(run.honest) == {Reason.ACCEPTED}
