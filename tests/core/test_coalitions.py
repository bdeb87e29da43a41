import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.errors import BadInputError
from fedsense.task.draft import draft_task
from fedsense.topologies.coalitions.formation import Formation, neighbours
from fedsense.topologies.coalitions.grid import Grid, Profile
from tests.core import tasks
from tests.node.homes import examples, task_settings


def home(east, watts=0, surprise=0, north=0):
    return Profile(east=east, north=north, day=[watts] * 24, surprise=surprise)


def partitions(members):
    if not members:
        yield []
        return
    first, *rest = members
    for parts in partitions(rest):
        yield [(first,), *parts]
        for at, part in enumerate(parts):
            yield [*parts[:at], (first, *part), *parts[at + 1 :]]


def test_the_cost_of_trading_by_hand():
    grid = Grid(buy=0.2, sell=0.1, shortfall=0.5, upkeep=1, ohms_per_km=1, volts=100)
    buyer, seller = home(0, 2000), home(200, -1000)
    assert grid.expected_cost([buyer]) == 9_600_000
    assert grid.expected_cost([seller]) == -2_400_000
    # 10 A over two lines of 0.1 ohms loses 20 W, and 200 m of line costs 0.2.
    together = round((1.02 * 24 * 0.2 + 0.2) * 1e6)
    assert grid.expected_cost([buyer, seller]) == together
    forecast = np.array([[2000], [-1000]])
    assert grid.cost([buyer, seller], forecast, np.array([[2500], [-1500]])) == together
    assert grid.cost([buyer, seller], forecast, forecast + 500) == together + 24 * 0.5 * 1e6


def test_a_buyer_and_a_seller_join_only_if_they_are_near():
    homes = {"a": home(0, 2000), "b": home(100, -2000), "c": home(9000, 2000)}
    homes["d"] = home(20_000, -2000)
    assert Formation(Grid(), homes, 8).stable() == [("a", "b"), ("c",), ("d",)]


profiles = st.builds(
    home, st.integers(0, 900), st.integers(-2000, 2000), st.integers(0, 900), st.integers(0, 900)
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(profiles, min_size=1, max_size=7), st.integers(2, 7))
def test_no_merge_or_split_improves_what_is_formed(homes, largest):
    names = tuple(map(str, range(len(homes))))
    formation = Formation(Grid(), dict(zip(names, homes, strict=True)), largest)
    formed = formation.stable()
    assert sorted(who for each in formed for who in each) == list(names)
    for members in formed:
        assert min(map(formation.total, partitions(members))) == formation.cost(members)
    for merges in partitions(formed):
        merged = [tuple(sorted(sum(parts, ()))) for parts in merges]
        if max(map(len, merged)) <= largest:
            assert formation.total(merged) >= formation.total(formed)
    allowed = (each for each in partitions(names) if max(map(len, each)) <= largest)
    assert formation.total(formation.cheapest(names)) == min(map(formation.total, allowed))


@pytest.mark.parametrize("reach", [1, 2])
@pytest.mark.parametrize("size", range(2, 11))
def test_links_are_even_and_hold_without_any_one_member(size, reach):
    links = neighbours([list(map(str, range(size)))], reach)
    assert {len(others) for others in links.values()} == {min(2 * reach, size - 1)}
    assert all(who in links[other] for who in links for other in links[who])
    for lost in links:
        reached = {next(who for who in links if who != lost)}
        for _ in range(size):
            reached |= {other for who in reached for other in links[who]} - {lost}
        assert len(reached) == size - 1


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"open": True}, "open = false"),
        ({"rounds": 1}, "rounds of 2"),
        ({"trainer": {"name": "scaffold"}}, "scaffold trainer"),
        ({"privacy": {"secure_aggregation": True}}, "secure aggregation"),
        ({"topology": {"name": "coalitions", "sell": 1}}, "in the order"),
    ],
)
def test_what_cannot_work_is_refused(changes, reason):
    with pytest.raises(BadInputError, match=reason):
        draft_task(task_settings(**changes), examples(0), seed=1)


def test_coalitions_need_a_forecast():
    with pytest.raises(BadInputError, match="needs a forecast"):
        draft_task(tasks.settings(topology="coalitions"), tasks.readings(0), seed=1)
