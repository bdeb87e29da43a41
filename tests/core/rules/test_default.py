"""The checks of version 1's default filter."""

import numpy as np
import pytest
import torch

from fedsense.kinds.forecast import Forecast
from fedsense.rules.checks import Finding
from fedsense.rules.integers import ONE
from fedsense.rules.v1.alignment import AlignmentCheck
from fedsense.rules.v1.calibrated_roni import CalibratedRoni
from fedsense.rules.v1.duplicates import CLOSER, DuplicateCheck, twins
from fedsense.rules.v1.figures import ALIGNMENT, CONCENTRATION, SELF_SIMILARITY
from fedsense.rules.v1.norm import NormLimitCheck
from fedsense.rules.v1.similarity import measure_similarity
from fedsense.rules.v1.thresholds import (
    Limit,
    judge_by_average,
    judge_by_own_limit,
    restore_trust_if_few,
)
from fedsense.rules.v1.whitening import whitening_of
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Member, Reason
from fedsense.spec.published import Scale, Schema
from fedsense.wire.messages import Conduct
from tests.core.tasks import (
    VERSION_1,
    LearningTask,
    address,
    contributions,
    reasons,
    settings,
    update,
)

# The keys under which reports store these figures.
KEYS = {"alignment": ALIGNMENT, "self_similarity": SELF_SIMILARITY, "concentration": CONCENTRATION}


def measured(rows=None, **figures):
    """Figures are in hundredths."""
    figures = {KEYS.get(name, name): values for name, values in figures.items()}
    count = len(next(iter(figures.values())))
    return [
        MeasuredUpdate(
            members=(Member(address=address(at), rows=rows[at] if rows else 100),),
            measurement=Measurement(
                exact=(own := {name: values[at] * ONE // 100 for name, values in figures.items()}),
                approximate=own,
            ),
        )
        for at in range(count)
    ]


def refused(findings):
    return [at for at, finding in enumerate(findings) if finding.refusal]


def cosine(a, b):
    a, b = np.asarray(a, float), np.asarray(b, float)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize(("size", "error"), [(500, 0.001), (200_000, 0.04)])
def test_similarities_are_the_cosines_of_the_whole_updates(size, error):
    rng = np.random.default_rng(0)
    shared, own = rng.normal(0, 2000, size), rng.normal(0, 2000, (3, size))
    rows = [
        (share * shared + each).astype(np.int16)
        for share, each in zip((2, 1, -1), own, strict=True)
    ]
    # So large that the model's sketch wraps around.
    start = rng.integers(-(2**30), 2**30, size, np.int32)
    step, private_state = shared.astype(np.int32), {}

    measure_similarity("abc", rows, start, private_state)
    similarity = measure_similarity(
        "abc", [rows[0], rows[1], -rows[2]], start + step, private_state
    )

    assert similarity.pairs[0, 1] / ONE == pytest.approx(cosine(rows[0], rows[1]), abs=error)
    expected = [cosine(row, step) for row in (rows[0], rows[1], -rows[2])]
    assert similarity.last_step / ONE == pytest.approx(expected, abs=error)
    nearest = cosine(rows[0], rows[1])
    assert similarity.alignment[1] / ONE == pytest.approx(expected[1] + nearest, abs=2 * error)
    # The third started backwards, so its average is the opposite of what it sent.
    assert similarity.self_similarity / ONE == pytest.approx([1, 1, 1], abs=0.01)


def test_the_limit_stays_put_when_three_in_ten_are_far_out():
    honest = list(range(0, 140_000, 10_000))
    excesses = Limit(spreads=3, least_percent=1).excesses(honest + [900_000] * 6)
    assert max(excesses[:14]) < ONE < min(excesses[14:])


def test_someone_who_drifts_out_keeps_its_pay_and_one_who_starts_there_does_not():
    crowd, method_state, history = measured(unused=[0] * 6), {}, []
    for drift in range(90, 160, 10):
        excesses = [0, 0, 0, 0, drift * ONE // 100, 120 * ONE // 100]
        history.append(
            judge_by_own_limit(crowd, excesses, method_state, Reason.HARMFUL, widest=200)
        )
    assert {tuple(refused(findings)) for findings in history} == {(5,)}
    assert [findings[5].blame for findings in (history[0], history[-1])] == [False, True]


def test_a_long_update_passes_clipped_from_those_with_very_few_or_very_many_rows():
    crowd = measured(norm=[100] * 5 + [240] * 3, rows=[100] * 6 + [25, 400])
    findings = NormLimitCheck().judge(crowd, {})
    assert refused(findings) == [5]
    assert [finding.scale for finding in findings[6:]] == [ONE * 150 // 240] * 2


def test_no_claim_of_rows_excuses_a_tenfold_update():
    crowd = measured(norm=[100] * 5 + [1000] * 2, rows=[100] * 5 + [1, 10**9])
    assert refused(NormLimitCheck().judge(crowd, {})) == [5, 6]


def test_a_minority_that_later_pulls_back_loses_weight_and_not_pay():
    check, method_state = AlignmentCheck(), {}
    check.judge(measured(alignment=[80] * 5 + [30, -70], self_similarity=[0] * 7), method_state)
    late = check.judge(
        measured(alignment=[15] * 5 + [-15, -15], self_similarity=[85] * 7), method_state
    )
    assert refused(late) == [6]
    assert late[5].trust < late[0].trust == ONE

    mended = check.judge(measured(alignment=[15] * 7, self_similarity=[85] * 6 + [0]), method_state)
    assert refused(mended) == []


def test_alignment_near_zero_does_not_clear_a_bad_start():
    check, method_state = AlignmentCheck(), {}
    for last in (-30, 0, 5, 10, 10, 10):
        findings = check.judge(
            measured(alignment=[90] * 6 + [last], self_similarity=[70] * 7), method_state
        )
        assert refused(findings) == [6]


def test_turning_against_ones_own_updates_is_refused_however_good_the_record():
    method_state = {address(5): ONE // 8}
    crowd = measured(alignment=[5] * 5 + [-5], self_similarity=[85] * 5 + [-85])
    assert refused(AlignmentCheck().judge(crowd, method_state)) == [5]


def test_of_twins_the_author_stands_and_habitual_twins_all_fall():
    check, method_state = DuplicateCheck(), {}
    check.judge(measured(twin=[0, 1, 0, 3, 3], self_similarity=[0] * 5), method_state)
    findings = check.judge(
        measured(twin=[0, 1, 1, 3, 3], self_similarity=[80, 80, 10, 80, 80]), method_state
    )
    assert refused(findings) == [2, 3, 4]
    assert [finding.blame for finding in findings[2:]] == [True, False, False]


def test_whitening_is_that_of_the_full_covariance():
    reference = LearningTask().reference
    inputs = reference.dataset.inputs().flatten(1).double().numpy()
    covariance = inputs.T @ inputs
    covariance *= len(covariance) / np.trace(covariance)
    change = np.random.default_rng(0).integers(-999, 999, (5, len(covariance)))
    gain = np.trace(change @ np.linalg.inv(covariance + 0.01 * np.eye(8)) @ change.T)

    expected = np.log(gain / np.sum(change**2) + 0.1)
    assert whitening_of(reference).log_gains(np.float32([change]))[0] == pytest.approx(
        expected, abs=1e-4
    )


def test_a_classifier_is_forgiven_a_lean_to_one_class():
    reference = LearningTask().reference
    targets = reference.dataset.targets
    fair = torch.nn.functional.one_hot(targets).float()
    leaning = fair + torch.tensor([3.0, 0.0])
    forgiven = reference.kind.forgive_skew(leaning, targets)
    assert (leaning.argmax(1) == 0).all()
    assert torch.equal(forgiven.argmax(1), targets)


def test_a_forecaster_is_forgiven_some_seasons_and_not_a_standing_error():
    targets = torch.linspace(-1, 1, 100)[:, None]

    scale = Scale(centre=(0,), spread=(1,))
    task = settings(kind="forecast", data={"features": ["a"], "target": "a"})
    forecast = Forecast(task, Schema(shape=(1, 1), inputs=scale, target=scale))

    def worst_error(errors):
        return (forecast.forgive_skew(targets + errors, targets) - targets).abs().max()

    assert worst_error((targets > 0) * 5.0) < 0.05
    assert worst_error(torch.ones(100, 1)) == pytest.approx(1)
    assert not worst_error((targets == 1) * 1e38 * 10).isfinite()


def test_a_round_of_a_thousand_refuses_just_its_flipped_and_noisy_updates():
    task = LearningTask(defence=VERSION_1, model={"hidden": [64]}, payout={"name": "equal"})
    rng = np.random.default_rng(0)
    trained = np.stack([each.floats()["weights"] for each in task.updates([0] * 40)])
    mean = trained.mean(axis=0)
    # Each is drawn from the spread of real updates.
    honest = mean + rng.normal(0, 40**-0.5, (1000, 40)) @ (trained - mean)
    honest[700:850] *= -1
    honest[850:] = rng.normal(0, mean.std(), (150, len(mean)))

    decision, _ = task.attempt(contributions([update(row * 2**14, exponent=8) for row in honest]))

    assert reasons(decision)[:700].count(Reason.ACCEPTED) >= 693
    assert Reason.ACCEPTED not in reasons(decision)[700:]
    assert {verdict.conduct for verdict in decision.verdicts[700:850]} == {Conduct.BAD}


def test_an_outlier_who_set_out_forwards_may_then_pull_back_for_good():
    check, method_state = AlignmentCheck(), {}
    typical = [43, 104, 91, 75, 62, 53, 47, 42, 38, 35]
    for usual, outlier in zip(typical, [9] + [-24] * 9, strict=True):
        findings = check.judge(
            measured(alignment=[usual] * 22 + [outlier], self_similarity=[70] * 23), method_state
        )
        assert findings == [Finding()] * 23


def test_a_backward_start_is_forgiven_only_if_it_helped_the_reference():
    check, method_state = AlignmentCheck(), {}
    for harm in (-10, 5):
        crowd = measured(
            alignment=[60] * 8 + [-50, -50], self_similarity=[0] * 10, harm=[-20] * 8 + [harm, 10]
        )
        assert refused(check.judge(crowd, method_state)) == [9]


def test_a_few_doubts_cost_no_weight_and_many_do():
    def least_trust(doubted):
        findings = [Finding(trust=ONE // 5)] * doubted + [Finding()] * (20 - doubted)
        return restore_trust_if_few(findings)[0].trust

    assert (least_trust(2), least_trust(6)) == (ONE, ONE // 5)


def test_harm_counts_less_from_an_update_that_is_as_aligned_as_the_others():
    crowd = measured(
        harm=[0] * 8 + [50, 50, 200], lag=[0] * 8 + [0, 30, 0], alignment=[0] * 11, swap=[50] * 11
    )
    assert refused(CalibratedRoni().judge(crowd, {})) == [9, 10]


def test_a_clean_record_excuses_one_long_update_and_not_a_run_of_them():
    check, method_state = NormLimitCheck(), {}
    lengths = [100] * 8 + [260, 100, 260, 260, 260]
    history = [
        refused(check.judge(measured(norm=[100] * 7 + [own]), method_state)) for own in lengths
    ]
    assert history == [[]] * 11 + [[7]] * 2


def test_a_lasting_fault_is_refused_until_it_is_mended_and_one_odd_round_is_not():
    crowd, method_state = measured(unused=[0] * 6), {}
    history = [
        refused(
            judge_by_average(
                crowd, [0] * 5 + [tenths * ONE // 10], method_state, Reason.MISLABELLED
            )
        )
        for tenths in (0, 15, 0, 15, 15, 90, 90, 0, 0)
    ]
    assert history == [[]] * 4 + [[5]] * 4 + [[]]


def test_people_with_the_same_one_class_are_no_twins_and_a_copy_among_them_is():
    classes = np.arange(12) % 3
    pairs = np.where(classes[:, None] == classes, 997_000, 0)
    pairs[0, 3] = pairs[3, 0] = 999_990
    assert np.argwhere(np.triu(twins(pairs, CLOSER), 1)).tolist() == [[0, 3]]


def test_an_update_that_stays_long_while_the_others_shrink_is_clipped_and_paid():
    check, method_state = NormLimitCheck(), {}
    for usual in (100, 45, 30, 20):
        findings = check.judge(measured(norm=[usual] * 6 + [110, 3 * usual]), method_state)
        assert refused(findings) == [7]
    assert findings[6].scale == ONE * 30 // 110


@pytest.mark.parametrize(("first_alignment", "expected"), [(2, [9]), (40, [])])
def test_harming_an_untrained_model_counts_in_full_where_updates_do_not_agree(
    first_alignment, expected
):
    crowd = measured(harm=[-20] * 8 + [0, 10], **_figures(first_alignment))
    assert refused(CalibratedRoni().judge(crowd, {})) == expected


def test_slight_first_harm_raises_no_doubt_where_the_others_help_much():
    crowd = measured(harm=[-55] * 9 + [5], **_figures(11))
    assert CalibratedRoni().judge(crowd, {})[9].trust > ONE // 8


def _figures(alignment, last_similarity=90):
    return {
        "lag": [0] * 10,
        "alignment": [alignment] * 10,
        "self_similarity": [90] * 9 + [last_similarity],
    }


@pytest.mark.parametrize(("harm", "self_similarity"), [(-1, 90), (12, 10)])
def test_doubt_outlasts_passed_rounds_and_ends_with_help_or_a_new_kind_of_update(
    harm, self_similarity
):
    check, method_state = CalibratedRoni(), {}
    check.judge(measured(harm=[-20] * 9 + [10], **_figures(2)), method_state)
    for _ in range(8):
        findings = check.judge(measured(harm=[12] * 10, **_figures(2)), method_state)
        assert findings == [Finding()] * 9 + [Finding(trust=ONE // 8)]
    assert refused(check.judge(measured(harm=[20] * 10, **_figures(2)), method_state)) == [9]

    cleared = check.judge(
        measured(harm=[12] * 9 + [harm], **_figures(2, self_similarity)), method_state
    )
    assert cleared == [Finding()] * 10


@pytest.mark.parametrize(("twin", "expected"), [([0, 0, 2], [1]), ([0, 0, 0], [0, 1, 2])])
def test_a_slight_lead_shows_the_author_of_a_pair_and_not_of_a_larger_group(twin, expected):
    method_state = {address(at): ONE for at in range(3)}
    assert (
        refused(
            DuplicateCheck().judge(measured(twin=twin, self_similarity=[25, 23, 23]), method_state)
        )
        == expected
    )


@pytest.mark.parametrize(("codec", "expected"), [("int8", []), ("topk", [9]), ("sketch", [9])])
def test_a_faint_copy_is_refused_only_under_a_codec_that_blurs(codec, expected):
    task = LearningTask(defence=VERSION_1, model={"hidden": [2048]}, codec={"name": codec})
    (check,) = (it for it in task.methods.filter.checks if it.name == "echo")
    crowd = measured(echo=[10] * 9 + [40], clique=[0] * 10, concentration=[0] * 10)
    assert refused(check.judge(crowd, {})) == expected
