"""Version 1's default filter, on updates that are nearly all noise."""

import numpy as np

from fedsense.rules.v1.noisy_alignment import NoisyAlignmentCheck
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Member, Reason
from tests.core.tasks import address, bare_methods, contributions, reasons, run_on, update

SIZE = 7000


def refusals(pulls, mode="local", **changes):
    """For each person, whether each round refused them. A pull is a share of the noise."""
    rng, state, refused = np.random.default_rng(0), None, []
    methods = bare_methods(SIZE, "version-1", privacy={"mode": mode}, **changes)
    for each in pulls:
        way = rng.normal(size=SIZE)
        given = [update(1000 * (pull * way + rng.normal(size=SIZE))) for pull in each]
        decision, state = run_on(methods, contributions(given), state)
        refused.append([reason != Reason.ACCEPTED for reason in reasons(decision)])
    return np.array(refused).T


def test_faint_flips_add_up_to_a_refusal_and_someone_with_nothing_in_common_is_kept():
    pulls = [[-0.12] * 2 + [0] + [0.12] * 8] * 15
    refused = refusals(pulls)
    assert refused[:2, 5:].all()
    assert not refused[2:].any()
    assert not refusals(pulls, "none")[:2].any()


def test_flips_of_a_head_alone_are_refused_too():
    refused = refusals([[-0.12] * 2 + [0.12] * 9] * 8, sharing="head")
    assert refused[:2, 5:].all()
    assert not refused[2:].any()


def test_a_head_that_turns_back_only_later_keeps_its_pay():
    pulls = [[0] * 11] * 5 + [[-0.12] + [0.12] * 10] * 8
    assert refusals(pulls)[0].any()
    assert not refusals(pulls, sharing="head").any()


def test_a_minority_that_set_out_with_the_crowd_may_pull_back():
    assert not refusals([[0.2] * 11] + [[-0.12] + [0.12] * 10] * 10).any()


def test_a_mended_sensor_returns():
    refused = refusals([[-0.15] + [0.15] * 10] * 5 + [[0.15] * 11] * 10)
    assert refused[0, 4]
    assert not refused[0, -5:].any()


def test_the_reference_data_tells_where_cosines_do_not():
    updates = [
        MeasuredUpdate(
            members=(Member(address=address(at), rows=1),),
            measurement=Measurement(exact={"course": 0, "heading": 0}, approximate={"harm": harm}),
        )
        for at, harm in enumerate([90_000, 0] + [-100_000] * 8)
    ]
    check, method_state = NoisyAlignmentCheck(SIZE), {}
    first, second = ([it.refusal for it in check.judge(updates, method_state)] for _ in range(2))
    assert not any(first)
    assert second == [Reason.BACKWARDS] + [None] * 9
