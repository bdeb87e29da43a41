from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.errors import BadInputError
from fedsense.round.pay import share_reward
from fedsense.round.select import LINKS, select_participants
from fedsense.rules.evidence import UNIT, Evidence
from fedsense.rules.participation import Participation, Timing
from fedsense.rules.reputation import Roster
from fedsense.rules.selection import COUNTED
from fedsense.rules.selection.cells import Region, cell_at, cell_named, cells_in, touches
from fedsense.rules.selection.coverage import LEAD
from fedsense.rules.selection.fedcs import TRAIN, UPLOAD, FedCS
from fedsense.spec.seeds import derive
from fedsense.task.declarations import Bid, declare, with_declarations
from fedsense.wire.amounts import TOKEN
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain
from fedsense.wire.signatures import Signer
from tests.core.tasks import address, bare_methods

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
US, KEY = address(999), SealingKey.generate()
ABERDEEN, STONEHAVEN, PETERHEAD, PARIS = (57.15, -2.11), (56.96, -2.21), (57.5, -1.8), (48.9, 2.3)
SHIRE = [56.8, -2.6, 57.7, -1.7]


def roster_of(people, bad=()):
    held = {who: {US: Evidence(bad=9 * UNIT)} if who in bad else {} for who in people}
    return Roster(block=0, operator=US, evidence=held)


class Timed:
    """FedCS over people who take so many seconds, or None if they never deliver."""

    def __init__(self, seconds, deadline=10, min_updates=1, **options):
        selection = {"name": "fedcs"} | options
        self.methods = bare_methods(selection=selection, deadline=deadline, min_updates=min_updates)
        self.seconds = {address(at): each for at, each in enumerate(seconds)}
        self.public_state, self.number = {}, 0

    def run(self, rounds=1):
        methods = self.methods
        for _ in range(rounds):
            self.number += 1
            selected = select_participants(
                methods, self.number, roster_of(self.seconds), self.public_state
            )
            timely = [
                it for it in selected if (self.seconds[it] or 1e9) <= methods.settings.deadline
            ]
            first = sorted(timely, key=self.seconds.get)[: methods.places]
            timings = {who: Timing(train_ms=1000 * self.seconds[who]) for who in first}
            participation = Participation(self.number, timings)
            methods.selector.remember(
                methods.settings, methods.places, selected, participation, self.public_state
            )
        return [at for at in range(len(self.seconds)) if address(at) in selected]


def test_fedcs_asks_all_who_fit_the_deadline_and_tries_the_rest_again_later():
    crowd = Timed([1, 9, 11, None, 4])
    assert crowd.run() == [0, 1, 2, 3, 4]
    assert crowd.run() == [0, 1, 4]
    crowd.seconds[address(2)] = 2
    assert crowd.run(25) == [0, 1, 2, 4]


def test_fedcs_keeps_spares_and_finds_the_quickest():
    crowd = Timed([1] * 10 + [8] * 20, places=4, spare_percent=50)
    assert len(crowd.run()) == 4 + 2 + 2
    chosen = crowd.run(14)
    assert len(chosen) == 6
    assert sum(at < 10 for at in chosen) >= 4


def test_one_drop_out_does_not_bar_a_quick_device_but_going_silent_does():
    crowd = Timed([1, 1, 1])
    crowd.run()
    crowd.seconds[address(0)] = None
    assert crowd.run(2) == [0, 1, 2]
    assert crowd.run(3) == [1, 2]


def test_fedcs_asks_enough_for_a_round_to_count_even_if_none_fits():
    crowd = Timed([20, 30, 40], min_updates=2)
    assert len(crowd.run(2)) == 2


def test_after_a_void_round_fedcs_draws_afresh():
    crowd = Timed([1, 1, 20])
    assert crowd.run(2) == [0, 1]
    crowd.number += 1
    assert crowd.run() == [0, 1, 2]


@seeded
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9)), max_size=12))
def test_the_schedule_for_one_link_is_the_papers_greedy_one(times):
    train, upload = ({address(at): each[part] for at, each in enumerate(times)} for part in (0, 1))
    left, now, expected = list(train), 0, []
    while left:
        left.remove(who := min(left, key=lambda it: upload[it] + max(train[it] - now, 0)))
        now += upload[who] + max(train[who] - now, 0)
        expected.append((who, now))
    assert list(FedCS._serial(list(train), train, upload)) == expected


def test_one_link_fits_fewer():
    people = [address(at) for at in range(5)]
    public_state = {TRAIN: dict.fromkeys(people, 1000), UPLOAD: dict.fromkeys(people, 3000)}
    for shared, fitting in ((False, 5), (True, 3)):
        methods = bare_methods(selection={"name": "fedcs", "shared_uplink": shared}, deadline=10)
        assert len(select_participants(methods, 1, roster_of(people), public_state)) == fitting


class Placed:
    def __init__(self, places_on_earth, **options):
        self.methods = bare_methods(selection={"name": "coverage", "region": SHIRE} | options)
        self.where, self.declared = {}, {}
        for at, place in enumerate(places_on_earth):
            signer, domain = Signer(derive("placed", at)), Domain(chain_id=1, contract=US)
            bid = Bid(cell=place and f"{cell_at(*place, 6):x}")
            signed = declare(self.methods, bid, signer, domain, 1, KEY.public_key)
            self.where[signer.address], self.declared[signer.address] = place, signed

    def roster(self, number=1, public_state=None, bad=()):
        given = (self.methods, roster_of(self.where, bad), self.declared, public_state or {})
        return with_declarations(*given, task=1, number=number, key=KEY)

    def leads(self, *arguments, **options):
        return {who for who, it in self.roster(*arguments, **options).marks.items() if it == LEAD}

    def selected(self, number=1):
        chosen = select_participants(
            self.methods, number, self.roster(number), {COUNTED: {"round": number - 1}}
        )
        return Counter(self.where[who] for who in chosen)


CROWD = [ABERDEEN] * 8 + [STONEHAVEN, STONEHAVEN, PETERHEAD, PARIS, None]


def test_every_cell_of_the_region_comes_before_a_second_from_any():
    crowd = Placed(CROWD, places=3)
    for number in (1, 2, 15):
        assert crowd.selected(number) == {ABERDEEN: 1, STONEHAVEN: 1, PETERHEAD: 1}


def test_a_cell_gives_no_more_than_its_cap():
    assert Placed(CROWD, per_cell=2).selected()[ABERDEEN] == 2
    assert Placed(CROWD).selected()[ABERDEEN] == 8


def test_a_cell_earns_one_bonus_however_many_claim_it_and_a_lone_claim_is_capped():
    def paid(crowd):
        people = list(crowd.where)
        participation = Participation.of(1, crowd.roster(), people, {})
        return share_reward(crowd.methods, participation, people, [0] * len(people), {})

    amounts = paid(Placed(CROWD[:11] + [None] * 9))
    assert sum(amounts) <= 100 * TOKEN
    assert len(set(amounts)) == 2
    assert [at >= 8 for at, it in enumerate(amounts) if it == max(amounts)] == [False, True, True]
    alone = paid(Placed([PETERHEAD] + [None] * 19))
    assert alone[0] - alone[1] == 100 * TOKEN // 20 // 2


def test_the_lead_changes_by_term_and_passes_over_the_absent_and_the_barred():
    crowd = Placed([ABERDEEN] * 8)
    (lead,) = crowd.leads(1)
    assert crowd.leads(10) == {lead}
    assert len({crowd.leads(10 * term + 1).pop() for term in range(12)}) > 3
    assert crowd.leads(1, {LINKS: {lead: 600_000}}).isdisjoint({lead})
    assert crowd.leads(1, bad={lead}).isdisjoint({lead})


def test_a_lone_member_who_keeps_missing_rounds_holds_no_place():
    crowd = Placed([PETERHEAD])
    (lead,) = crowd.leads()
    assert crowd.leads(1, {LINKS: {lead: 600_000}}) == set()


@pytest.mark.parametrize("name", ["reputation", "coverage"])
def test_favourites_who_pass_cannot_void_every_round(name):
    methods = bare_methods(selection={"name": name, "places": 3, "drawn_percent": 0}, min_updates=3)
    people = [address(at) for at in range(8)]
    favourites, public_state = people[:3], {}
    trusted = {who: {US: Evidence(good=9 * UNIT)} if who in favourites else {} for who in people}
    roster = Roster(block=0, operator=US, evidence=trusted, marks=dict.fromkeys(favourites, LEAD))
    assert select_participants(methods, 1, roster, public_state) == favourites
    others = [
        it
        for it in range(2, 30)
        if not {*favourites} & {*select_participants(methods, it, roster, public_state)}
    ]
    methods.selector.remember(
        methods.settings, 3, people[3:6], Participation(others[0]), public_state
    )
    assert select_participants(methods, others[0] + 1, roster, public_state) == favourites


def test_a_roster_tells_neither_cells_nor_who_gave_one():
    crowd = Placed(CROWD)
    sealed = [each.declaration.location for each in crowd.declared.values()]
    assert (len(set(sealed)), len({len(each) for each in sealed})) == (len(CROWD), 1)
    cell, public = cell_at(*ABERDEEN, 6), crowd.roster().to_bytes().decode()
    assert f"{cell:x}" not in public
    assert str(cell) not in public
    assert list(crowd.roster().marks.values()) == [LEAD] * 3


def test_a_copy_of_anothers_sealed_cell_counts_for_nothing():
    crowd = Placed([PETERHEAD, None])
    first, second = crowd.declared
    crowd.declared = {first: crowd.declared[second], second: crowd.declared[first]}
    assert crowd.leads() == set()


@seeded
@given(st.floats(-20, -10), st.floats(175, 185), st.integers(0, 7))
def test_whoever_is_inside_a_region_counts_even_across_the_date_line(north, east, resolution):
    cell = cell_at(north, east, resolution)
    assert touches(cell, Region(-20, 175, -10, -175))
    assert not touches(cell, Region(-20, -100, -10, 100))


def test_a_regions_cells_and_the_ways_to_name_one():
    assert cell_at(*STONEHAVEN, 6) in cells_in(Region(*SHIRE), 6, 1000)
    assert cells_in(Region(*SHIRE), 7, 100) == set()
    cell = cell_at(*ABERDEEN, 6)
    assert cell_named("57.15, -2.11", 6) == cell_named(f"{cell:x}", 6) == cell
    coarser = f"{cell_at(*ABERDEEN, 3):x}"
    for wrong in ("91 0", "nan, 1", "1,2,3", "home", "-1", "f" * 40, coarser):
        assert cell_named(wrong, 6) is None


@pytest.mark.parametrize(
    "wrong", [{"region": [58, 0, 57, 1]}, {"region": [0, 1, 60, 1]}, {"resolution": 8}]
)
def test_a_region_without_area_or_a_fine_grid_is_refused(wrong):
    with pytest.raises(BadInputError, match=next(iter(wrong))):
        Placed([], **wrong)
