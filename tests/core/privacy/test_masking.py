from itertools import combinations

import numpy as np
import pytest

from fedsense.errors import BadInputError, NoUpdateError
from fedsense.privacy.group_attribution import suspect
from fedsense.privacy.groups import draw_groups
from fedsense.privacy.masked_updates import in_units
from fedsense.privacy.masking import (
    Masker,
    MaskGroup,
    answer_bytes,
    largest_value,
    part_for,
    quorum,
    unmask,
)
from fedsense.round.contribution import Contribution
from fedsense.rules.verdicts import Reason
from fedsense.task.draft import draft_task
from fedsense.wire.messages import Conduct
from tests.core import tasks
from tests.core.tasks import address, bare_methods, contributions, run_on, update

MASKED = {"privacy": {"secure_aggregation": True}}


class Exchange:
    """A group whose members have all masked. The test acts as coordinator."""

    def __init__(self, size=5, values=None):
        self.size, self.maskers = size, [Masker() for _ in range(size)]
        bound = largest_value(size)
        drawn = np.random.default_rng(size).integers(-bound, bound, (size, 40), endpoint=True)
        self.values = drawn if values is None else values
        self.mask_group = MaskGroup(1, 1, [each.public_key for each in self.maskers])
        self.masked = [
            it.mask(self.mask_group, self.values[at]) for at, it in enumerate(self.maskers)
        ]

    def answer(self, place, survivors):
        parts = {at: part_for(self.masked[at].shares, self.size, place) for at in survivors}
        return self.maskers[place].answer(parts)

    def unmasked(self, survivors, answers):
        total = np.sum([self.masked[at].values for at in survivors], axis=0, dtype=np.uint32)
        return unmask(total, self.size, survivors, answers)


@pytest.mark.parametrize("size", [5, 6])
def test_any_quorum_of_any_survivors_gives_their_plain_sum(size):
    for count in range(quorum(size), size + 1):
        for survivors in combinations(range(size), count):
            group = Exchange(size)
            answers = {place: group.answer(place, survivors) for place in survivors}
            assert {len(each) for each in answers.values()} == {answer_bytes(size, count)}
            for stayed in combinations(survivors, quorum(size)):
                total = group.unmasked(survivors, {place: answers[place] for place in stayed})
                assert np.array_equal(total, group.values[list(survivors)].sum(axis=0))


def test_the_largest_values_add_up_and_larger_ones_are_reported_not_wrapped():
    extreme = np.full((5, 2), largest_value(5)) * [1, -1]
    group, everyone = Exchange(values=extreme), range(5)
    total = group.unmasked(everyone, {place: group.answer(place, everyone) for place in everyone})
    assert total.tolist() == [5 * largest_value(5), -5 * largest_value(5)]
    with pytest.raises(NoUpdateError, match="too large to be summed"):
        Exchange(values=extreme + 1)


def test_a_masked_vector_looks_uniform_whatever_it_holds():
    masked = Exchange(values=np.full((5, 20_000), 7)).masked[0]
    bits = np.unpackbits(masked.values.view(np.uint8)).reshape(-1, 32)
    assert np.abs(bits.mean(axis=0) - 0.5).max() < 0.03


def test_a_member_answers_once_for_at_least_three_with_itself_among_them():
    group = Exchange()
    for place, survivors in enumerate([(0, 1), (0, 2, 3)]):
        with pytest.raises(NoUpdateError, match="never does so for fewer than 3"):
            group.answer(place, survivors)
    group.answer(2, (0, 1, 2))
    with pytest.raises(NoUpdateError, match="masked nothing since"):
        group.answer(2, (2, 3, 4))


def test_a_member_masks_once_a_round_and_only_among_five():
    group = Exchange()
    masker, keys = group.maskers[0], group.mask_group.keys
    for mask_group in (
        group.mask_group,
        MaskGroup(1, 2, keys[:4]),
        MaskGroup(1, 2, [*keys[:4], keys[3]]),
    ):
        with pytest.raises(NoUpdateError):
            masker.mask(mask_group, group.values[0])


def test_answers_to_different_lists_open_nothing():
    # Were they not locked, these lists would together give away the sum of members 0 and 1 alone.
    group = Exchange()
    told = [(0, 1, 4), (0, 1, 3), (0, 1, 2), (0, 1, 3), (0, 1, 4)]
    answers = {place: group.answer(place, told[place]) for place in range(5)}
    for survivors in set(told):
        assert group.unmasked(survivors, {place: answers[place] for place in survivors}) is None


def test_a_drop_out_with_a_disguised_copy_of_a_members_key_does_not_expose_that_member():
    victim, *others = maskers = [Masker() for _ in range(4)]
    # X25519 ignores a key's top bit, so this other text agrees on the same secrets.
    copy = bytearray.fromhex(victim.public_key)
    copy[-1] ^= 0x80
    mask_group = MaskGroup(1, 1, [*(each.public_key for each in maskers), copy.hex()])
    for each in maskers:
        each.mask(mask_group, np.zeros(4, np.int64))
    for other in others:
        # The seed for place 4 is given up when it drops out, and that for place 0 must not be.
        assert other._links.key(4, "mask") != other._links.key(0, "mask")


def test_groups_are_at_least_five_and_new_each_round():
    people = [address(at) for at in range(33)]
    rounds = [draw_groups(number, people, 5) for number in range(1, 21)]
    for groups in rounds:
        assert sorted(who for group in groups for who in group) == people
        assert {len(group) for group in groups} == {5, 6}
    assert len({tuple(group) for groups in rounds for group in groups}) == 20 * 6
    assert draw_groups(1, people[::-1], 5) == rounds[0]
    assert draw_groups(1, people[:4], 5) == []


def test_the_model_takes_the_exact_sum_with_equal_weights_and_each_member_is_paid():
    methods, people = bare_methods(3, **MASKED), [address(at) for at in range(8)]
    updates = [update([32767 - at, -at, 3], exponent=at) for at in range(8)]
    sent = contributions(updates, rows=[1, 10, 100, 1000] * 2)
    decision, state = run_on(methods, methods.uploads.simulate(1, people, sent))

    assert tasks.weights(state) == (sum(map(in_units, updates)) // 8).tolist()
    (verdict,) = decision.verdicts
    assert verdict.pay == (methods.settings.reward // 8,) * 8


def test_a_group_left_too_small_is_void_and_a_refused_one_blames_nobody():
    methods, people = bare_methods(**MASKED), [address(at) for at in range(15)]
    small, spoilt, sound = draw_groups(1, people, 5)
    sent = [it for it in contributions([update([1, 2])] * 15) if it.name not in small[:3]]
    summed = [
        Contribution(it.members, Reason.OUT_OF_RANGE) if it.name in spoilt else it
        for it in methods.uploads.simulate(1, people, sent)
    ]
    decision, _ = run_on(methods, summed)

    judged = {it.reason: {it.conduct_of(who) for who in people} for it in decision.verdicts}
    assert judged == {
        Reason.GROUP_TOO_SMALL: {Conduct.NEUTRAL},
        Reason.OUT_OF_RANGE: {Conduct.NEUTRAL},
        Reason.ACCEPTED: {Conduct.GOOD},
    }
    assert {it.reason_for(it.name) for it in decision.verdicts} > {Reason.GROUP_REFUSED}
    assert decision.tallies["groups"].keys() == {*spoilt, *sound}


def test_the_pattern_of_refusals_finds_the_culprits_and_nobody_else():
    people, method_state, blamed = [address(at) for at in range(30)], {}, {}
    culprits = set(people[:3])
    for number in range(1, 21):
        for group in draw_groups(number, people, 5):
            for who in suspect(group, method_state, doubted=bool(culprits & set(group))):
                blamed.setdefault(who, number)
    assert blamed.keys() == culprits
    assert 3 <= min(blamed.values()) <= max(blamed.values()) <= 12


# The default filter needs a group's mean to be over twice the usual length.
@pytest.mark.parametrize(("defence", "factor"), [("default", 14), ("version-1", 8)])
def test_only_the_culprit_ever_has_bad_conduct(defence, factor):
    methods, people = bare_methods(600, defence, **MASKED), [address(at) for at in range(30)]
    rng, state, told = np.random.default_rng(0), None, []
    for number in range(1, 9):
        changes = rng.normal(rng.normal(0, 300, 600) + 300, 600, (30, 600))
        changes[0] *= -factor
        summed = methods.uploads.simulate(number, people, contributions(list(map(update, changes))))
        decision, state = run_on(methods, summed, state)
        told += [
            (number, who, verdict.reason_for(who))
            for verdict in decision.verdicts
            for who in people
            if verdict.conduct_of(who) == Conduct.BAD
        ]
    assert {each[1:] for each in told} == {(people[0], Reason.SUSPECTED)}
    assert told[0][0] >= 3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"defence": {"name": "foolsgold"}}, "each person's own updates"),
        ({"defence": {"name": "median"}}, "median defence combines them in another way"),
        ({"selection": {"places": 4}}, "only 4 places, and secure aggregation needs 5"),
    ],
)
def test_what_cannot_work_under_masks_is_refused_at_publication(change, reason):
    with pytest.raises(BadInputError, match=reason):
        draft_task(tasks.settings(**MASKED | change), tasks.readings(1), seed=1)
