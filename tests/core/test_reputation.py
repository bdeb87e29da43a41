import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.round.select import LINKS, select_participants
from fedsense.rules.evidence import UNIT, Evidence
from fedsense.rules.integers import ONE
from fedsense.rules.reputation import Roster, next_link, opinion, standings
from fedsense.rules.selection import COUNTED
from fedsense.wire.messages import Conduct
from tests.core.tasks import address, bare_methods

US, THEM, LIAR = address(100), address(101), address(102)
SOMEONE = address(0)

seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)
amounts = st.one_of(st.just(0), st.integers(0, 2 * UNIT), st.integers(0, 16 * UNIT))
evidence = st.builds(Evidence, good=amounts, bad=amounts)
crowds = st.lists(evidence, min_size=6, max_size=6)
places = st.integers(1, 6)
rounds = st.integers(1, 1000)


def seen(good=0, bad=0):
    return Evidence(good=good * UNIT, bad=bad * UNIT)


def roster(own, others=None):
    books = {US: own} | (others or {})
    held = {
        address(at): {who: methods[at] for who, methods in books.items()} for at in range(len(own))
    }
    return Roster(block=0, operator=US, evidence=held)


def selected(own, others=None, number=1, links=None, **selection):
    methods = bare_methods(selection=selection)
    public_state = {LINKS: links or {}, COUNTED: {"round": number - 1}}
    return select_participants(methods, number, roster(own, others), public_state)


def live(conduct_in, count, online=lambda at, clock: True, size=5, **changes):
    """Who is selected in each round, when the first behaves as told and the others well."""
    methods, held, history = bare_methods(**changes), [Evidence()] * size, []
    for clock in range(1, count + 1):
        present = {
            address(at): {US: held[at].at(clock - 1)} for at in range(size) if online(at, clock)
        }
        public_state = {COUNTED: {"round": clock - 1}}
        chosen = select_participants(
            methods, clock, Roster(block=0, operator=US, evidence=present), public_state
        )
        for at in range(size):
            if address(at) in chosen:
                held[at] = held[at].after(Conduct.GOOD if at else conduct_in(clock), clock)
        history.append(chosen)
    return history, held


def test_opinions_by_hand():
    assert opinion(0, 0) == (0, 0, ONE)
    assert opinion(6 * UNIT, UNIT) == (600_000, 200_000, 200_000)
    assert opinion(6 * UNIT, UNIT).score == 700_000
    assert opinion(6 * UNIT, UNIT, link=ONE // 2) == (300_000, 100_000, 600_000)


def test_a_link_falls_with_a_loss_and_heals_fully():
    link = next_link(ONE, delivered=False)
    assert link == 875_000
    for _ in range(100):
        link = next_link(link, delivered=True)
    assert link == ONE


def test_fusion_is_the_consensus_of_subjective_logic():
    # With nobody else in common the similarity is a half, so they vouch for one round.
    standing = standings(roster([seen(2, 1)], {THEM: [seen(2)]}), {})[SOMEONE]
    (b1, d1, u1), (b2, d2, u2) = standing.direct, opinion(UNIT, 0)
    k = u1 + u2 - u1 * u2 / ONE
    expected = [(b1 * u2 + b2 * u1) / k, (d1 * u2 + d2 * u1) / k, u1 * u2 / k]
    assert list(standing.fused) == pytest.approx(expected, abs=3)


def test_hearsay_weighs_by_similarity_and_by_frequency():
    def belief(theirs):
        own = [seen(), seen(1), seen(0, 1)]
        return standings(roster(own, {THEM: theirs}), {})[SOMEONE].fused.belief

    assert belief([seen(1), seen(1), seen(0, 1)]) == 333_333
    assert belief([seen(1), seen(0, 1), seen(1)]) < 80_000
    # An operator with nobody in common, who dealt with them half as often as on average.
    assert belief([seen(1), seen(3), seen()]) == opinion(UNIT // 4, 0).belief


@pytest.mark.parametrize("before", [0, 1, 5, 30])
@pytest.mark.parametrize("spell", [1, 2, 3, 10, 30])
def test_an_honest_participant_recovers_from_a_bad_spell(before, spell):
    def conduct(clock):
        return Conduct.BAD if before < clock <= before + spell else Conduct.GOOD

    history, held = live(conduct, before + spell + 40)
    assert all(SOMEONE in chosen for chosen in history[before + spell + 10 :])
    assert opinion(held[0].good, held[0].bad).score > 800_000


def test_lasting_misconduct_is_shut_out_of_most_rounds():
    history, _ = live(lambda clock: Conduct.BAD, 60)
    assert sum(SOMEONE in chosen for chosen in history) <= 9


def test_bans_never_leave_too_few_for_a_round_to_count():
    methods, own = bare_methods(min_updates=3), [seen(0, 9), seen(0, 3), seen(5), seen(5)]
    assert select_participants(methods, 1, roster(own), {}) == [address(1), address(2), address(3)]


def test_going_quiet_neither_ends_a_ban_nor_earns_one():
    links = {address(0): 0, address(1): 0}
    assert selected([seen(0, 3), seen(9), seen(9)], links=links) == [address(1), address(2)]


@seeded
@given(crowds, crowds, places, rounds, st.integers(1, 16), st.booleans(), st.integers(0, ONE))
def test_an_honest_old_key_is_selected_whenever_a_fresh_one_would_be(
    own, theirs, places, number, good, false_alarm, link
):
    others = {THEM: [seen(), *theirs[1:]]}
    as_fresh = selected([seen(), *own[1:]], others, number, places=places)
    old = [seen(good, false_alarm), *own[1:]]
    as_old = selected(old, {THEM: theirs}, number, {SOMEONE: link}, places=places)
    assert SOMEONE in as_old or SOMEONE not in as_fresh


@seeded
@given(crowds, crowds, places, rounds)
def test_no_lie_changes_whether_someone_known_here_is_selected(own, lies, places, number):
    known = {address(at) for at, each in enumerate(own) if each.good + each.bad}
    truth, misled = (selected(own, told, number, places=places) for told in (None, {LIAR: lies}))
    assert known & set(misled) == known & set(truth)


@seeded
@given(crowds, places, rounds)
def test_slander_leaves_a_stranger_the_chances_of_a_fresh_key(own, places, number):
    own, lies = [seen(), *own[1:]], [seen(0, 16)] + [seen()] * 5
    slandered = selected(own, {LIAR: lies}, number, places=places)
    assert slandered == selected(own, None, number, places=places)


def test_many_liars_together_count_for_two_rounds():
    liars = {address(200 + at): [seen(0, 16)] for at in range(50)}
    assert standings(roster([seen(14)], liars), {})[SOMEONE].fused == opinion(14 * UNIT, 2 * UNIT)


def test_a_stranger_whom_others_vouch_for_gets_the_free_place():
    own, theirs = [seen()] * 4, {THEM: [seen(8), seen(), seen(), seen()]}
    assert all(SOMEONE in selected(own, theirs, number, places=2) for number in range(20))


def test_newcomers_get_in_although_trusted_people_could_fill_every_place():
    own = [seen()] + [seen(12)] * 9
    assert sum(SOMEONE in selected(own, None, number, places=5) for number in range(100)) > 20


@pytest.mark.parametrize("stretch", [1, 10])
@pytest.mark.parametrize(("places", "least"), [(10, 1), (8, 0.7)])
def test_someone_offline_half_the_time_stays_selectable(stretch, places, least):
    def online(at, clock):
        return at or clock // stretch % 2

    history, _ = live(
        lambda clock: Conduct.GOOD, 200, online, size=10, selection={"places": places}
    )
    assert sum(SOMEONE in chosen for chosen in history) >= least * 100
