from dataclasses import replace
from itertools import combinations_with_replacement, pairwise
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.errors import BadInputError
from fedsense.round import pay
from fedsense.round.pay import share_reward
from fedsense.rules.integers import ONE
from fedsense.rules.participation import Participation, Timing
from fedsense.rules.payout import PAYOUTS
from fedsense.rules.payout.equal import Equal
from fedsense.rules.payout.fli import REGRET, WAITING
from fedsense.rules.payout.learned import qualities
from fedsense.rules.payout.menu import SLOWEST
from fedsense.task.draft import draft_task
from fedsense.wire.amounts import TOKEN
from fedsense.wire.declarations import Declaration
from tests.core import tasks
from tests.core.tasks import LearningTask, address, bare_methods, readings

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
people = st.lists(
    st.tuples(
        st.integers(-(10**6), 10**6),
        st.integers(0, 600_000),
        st.builds(
            Declaration,
            cost=st.none() | st.integers(0, 10**10),
            watts=st.none() | st.integers(0, 10_000),
            item=st.none() | st.integers(1, 8),
        ),
        st.integers(-1, 1),
    ),
    min_size=1,
    max_size=20,
)


def paid(methods, declared, *, ms=None, worth=None, marks=(), public_state=None, number=1):
    payees = [address(at) for at in range(len(declared))]
    timings = {who: Timing(train_ms=each) for who, each in zip(payees, ms or (), strict=False)}
    said, marked = dict(zip(payees, declared, strict=True)), dict(zip(payees, marks, strict=False))
    participation = Participation(number, timings, said, marked, selected=payees)
    state = {} if public_state is None else public_state
    return share_reward(methods, participation, payees, worth or [0] * len(payees), state)


@pytest.mark.parametrize("rule", PAYOUTS.names())
@settings(seeded, max_examples=25)
@given(people, st.integers(1, 10_000))
def test_every_rule_stays_within_the_reward_and_pays_what_it_assured(rule, crowd, reward):
    payout = {"name": rule} | ({} if rule == "menu" else {"energy_cap": 50})
    payout |= {"cost_cap": 10_000} if rule == "fli" else {}
    methods = bare_methods(
        has_reference=True, payout=payout, selection={"name": "coverage"}, reward_per_round=reward
    )
    worth, ms, declared, marks = zip(*crowd, strict=True)
    public_state = {}
    for number in (1, 2, 5):
        least = methods.payout.assured(methods.round_terms(number, len(crowd), public_state))[0]
        with patch.object(pay, "apportion", side_effect=AssertionError("it had to be cut")):
            amounts = paid(
                methods,
                declared,
                ms=ms,
                worth=worth,
                marks=marks,
                public_state=public_state,
                number=number,
            )
        assert sum(amounts) <= reward * TOKEN
        assert min(amounts) >= least > 0


def test_a_plug_in_that_promises_too_much_is_cut_down_to_the_reward():
    class Lavish(Equal):
        def pay(self, context, public_state):
            return [3 * context.funds, context.funds, -1]

    methods = replace(bare_methods(), payout=Lavish())
    assert paid(methods, [Declaration()] * 3) == [75 * TOKEN, 25 * TOKEN, 0]


def test_the_energy_allowance_is_power_times_time_up_to_its_caps():
    def allowances(cap):
        methods = bare_methods(payout={"name": "equal", "energy_cap": cap, "energy_price": 2})
        amounts = paid(
            methods, [Declaration(watts=it) for it in (0, None, 20, 10_000)], ms=[360_000] * 4
        )
        return [(each - amounts[0]) / TOKEN for each in amounts]

    assert allowances(5) == [0, 1, 4, 5]
    assert allowances(1000) == [0, 1, 4, 25 / 4]


@st.composite
def menus(draw):
    costs = draw(st.lists(st.integers(1, 50_000), min_size=1, max_size=8, unique=True))
    options = {"haste": draw(st.integers(0, 1000))}
    if draw(st.booleans()):
        shares = draw(st.lists(st.integers(1, 1000), min_size=len(costs), max_size=len(costs)))
        options |= {"costs": [each / 10_000 for each in sorted(costs)[::-1]], "shares": shares}
    methods = bare_methods(payout={"name": "menu"} | options, reward_per_round=10_000)
    return methods, methods.payout.items(methods.settings, methods.budget)


def utility(methods, kind, item, speed):
    """What a type of participant is really paid for an item at a speed, less what that costs it."""
    ms = 600_000 * SLOWEST // speed
    return paid(methods, [Declaration(item=item)], ms=[ms])[0] - kind.unit_cost * speed**2


@seeded
@given(menus())
def test_the_menu_is_individually_rational(menu):
    methods, items = menu
    utilities = [utility(methods, it, number, it.speed) for number, it in enumerate(items, 1)]
    assert min(utilities) == utilities[0] == 0


@seeded
@given(menus(), st.integers(SLOWEST, 200))
def test_the_menu_is_incentive_compatible_even_against_broken_promises(menu, other_speed):
    methods, items = menu
    for number, kind in enumerate(items, 1):
        honest = utility(methods, kind, number, kind.speed)
        for chosen, item in enumerate(items, 1):
            for speed in (item.speed, SLOWEST, other_speed):
                assert utility(methods, kind, chosen, speed) <= honest


@pytest.mark.parametrize("shares", [[1, 1, 1], [5, 1, 9], [1, 9, 1]])
def test_no_other_speeds_would_leave_the_operator_better_off(shares):
    options = {"costs": [0.9, 0.5, 0.4], "shares": shares, "haste": 8}
    methods = bare_methods(payout={"name": "menu"} | options)
    items = methods.payout.items(methods.settings, methods.budget)

    def profit(speeds):
        rewards = [items[0].unit_cost * SLOWEST**2]
        for kind, (slower, speed) in zip(items[1:], pairwise(speeds), strict=True):
            rewards.append(rewards[-1] + kind.unit_cost * (speed**2 - slower**2))
        saved = [8 * 0.9 * TOKEN * (1 - SLOWEST / speed) for speed in speeds]
        return sum(n * (gain - cost) for n, gain, cost in zip(shares, saved, rewards, strict=True))

    best = max(
        combinations_with_replacement(range(SLOWEST, 50), 2), key=lambda it: profit((10, *it))
    )
    assert [item.speed for item in items] == pytest.approx([SLOWEST, *best], abs=1)


def test_a_menu_takes_only_as_many_as_the_budget_can_pay():
    menu = {"name": "menu", "costs": [9, 3, 1]}
    assert bare_methods(payout=menu).places == 5
    with pytest.raises(BadInputError, match="5 places"):
        draft_task(tasks.settings(payout=menu, min_updates=6), readings(1), seed=1)
    for wrong in ({"energy_cap": 1}, {"costs": [1, 2]}, {"shares": [1]}):
        with pytest.raises(BadInputError, match=next(iter(wrong))):
            bare_methods(payout=menu | wrong)


@pytest.mark.parametrize("timed", [{"payout": {"name": "menu"}}, {"selection": {"name": "fedcs"}}])
def test_rules_that_go_by_time_refuse_partial_work(timed):
    with pytest.raises(BadInputError, match="sends partial ones"):
        draft_task(tasks.settings(trainer={"name": "fedfs"}, **timed), readings(1), seed=1)


def test_edges_take_fedcs_only_without_spares():
    def draft(**options):
        selection = {"name": "fedcs", "places": 5} | options
        return draft_task(tasks.settings(topology="edge", selection=selection), readings(1), seed=1)

    with pytest.raises(BadInputError, match="edge topology delivers updates all at once"):
        draft(spare_percent=0)
    assert draft(spare_percent=0, trial_percent=0).definition.settings.selection.name == "fedcs"


def test_fli_by_hand():
    methods = bare_methods(payout={"name": "fli", "bonus_percent": 100, "cost_cap": 99})
    public_state = {}
    declared = [Declaration(cost=20 * TOKEN), Declaration(cost=80 * TOKEN)]
    # Each contributes 25, so the claims are 45 and 105; then 45 and 25 + 80 + 10 + 80.
    assert paid(methods, declared, public_state=public_state) == pytest.approx(
        [30 * TOKEN, 70 * TOKEN], abs=1
    )
    assert list(public_state[REGRET].values()) == pytest.approx([0, 10 * TOKEN], abs=1)
    assert paid(methods, declared, public_state=public_state)[1] == pytest.approx(
        81.25 * TOKEN, abs=1
    )
    assert list(public_state[REGRET].values()) == pytest.approx([1.25 * TOKEN, 8.75 * TOKEN], abs=2)
    assert set(public_state[WAITING].values()) == {0}


@seeded
@given(people, st.integers(3 * TOKEN, 10**10))
def test_a_false_cost_gains_nothing_past_its_cap(crowd, claim):
    methods = bare_methods(payout={"name": "fli", "cost_cap": 3}, reward_per_round=10)
    worth, _, declared, _ = zip(*crowd, strict=True)

    def rounds(cost):
        public_state, said = {}, [Declaration(cost=cost), *declared[1:]]
        return [paid(methods, said, worth=worth, public_state=public_state) for _ in range(4)]

    assert rounds(claim) == rounds(3 * TOKEN)


@pytest.mark.parametrize("rule", sorted({*PAYOUTS.names()} - {"menu"}))
def test_by_default_nothing_declared_moves_pay(rule):
    methods, silent = bare_methods(has_reference=True, payout={"name": rule}), [Declaration()] * 3
    boastful = [Declaration(cost=10**10, watts=10_000, item=8), Declaration(cost=0), Declaration()]
    assert not methods.asks
    assert paid(methods, boastful, ms=[9000] * 3) == paid(methods, silent, ms=[9000] * 3)


def test_a_learned_price_follows_its_table_and_rises_after_void_rounds():
    methods = bare_methods(payout={"name": "learned", "policy": [[40], [10, 20]]}, rounds=2)
    public_state, two = {}, [Declaration()] * 2
    assert paid(methods, two, public_state=public_state) == [0.75 * 20 * TOKEN] * 2
    assert paid(methods, two, public_state=dict(public_state), number=2) == [0.75 * 10 * TOKEN] * 2
    assert paid(methods, two, public_state=dict(public_state), number=3) == [0.75 * 25 * TOKEN] * 2
    assert paid(methods, two, public_state=dict(public_state), number=9) == [0.75 * 50 * TOKEN] * 2


def test_an_owner_with_noisy_labels_is_assessed_lowest():
    task = LearningTask(payout={"name": "learned"}, defence={"name": "none"})
    verdicts = task.advance([0, 0, 0.45, 0, 0]).verdicts
    assessed = qualities([each.worth for each in verdicts])
    assert assessed[2] == ONE // 2 < min(assessed[:2] + assessed[3:])
    assert verdicts[2].pay < min(each.pay for each in verdicts if each is not verdicts[2])
