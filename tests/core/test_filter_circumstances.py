"""Which layers of the default filter a task runs, and what their evidence gives away."""

from dataclasses import replace

import numpy as np
import pytest

from fedsense.codecs import CODECS, pack_update, unpack_update
from fedsense.data.examples import Examples
from fedsense.data.projections import random_projection
from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.task.compatibility import left_out_notes
from fedsense.task.draft import draft_task
from fedsense.task.methods import load_methods
from fedsense.wire.layout import DATA_SKETCH, EVIDENCE, PROBE, PROBE_FEATURES
from tests.core.tasks import VERSION_1, address, readings, settings

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")

LAYERS = {"qualification", "screening", "same_data", "same_update", "guard"}
SECTIONS = {"qualification": PROBE, "same_data": DATA_SKETCH}
LOCAL, MASKS = {"mode": "local"}, {"secure_aggregation": True}
NO_REFERENCE = {"features": ["a", "b"], "target": "y", "window": 4, "reference_rows": 0}
COLUMNS, LABELS = 40, np.array(["a", "b", "rare"])


def drafted(reference=None, **changes):
    return draft_task(settings(model={"hidden": [8]}, **changes), reference or readings(0), seed=1)


@pytest.mark.parametrize(
    ("changes", "left_out", "cause"),
    [
        ({}, set(), ""),
        ({"codec": {"name": "topk"}}, set(), ""),
        ({"sharing": "head"}, set(), ""),
        ({"privacy": LOCAL}, {"qualification", "same_data", "guard"}, "local privacy"),
        ({"privacy": MASKS}, {"qualification", "same_data"}, "secure aggregation"),
        ({"topology": "edge"}, {"guard"}, "the edge topology"),
        ({"topology": "forks"}, {"qualification", "guard"}, "the forks topology"),
        ({"sharing": "train-all-share-head"}, {"guard"}, "train-all-share-head"),
        ({"data": NO_REFERENCE}, {"qualification", "guard"}, "no reference data"),
    ],
)
def test_a_layer_that_cannot_work_is_off_sends_nothing_and_is_told_of(changes, left_out, cause):
    definition = drafted(**changes).definition
    notes = [note for note in left_out_notes(definition) if "runs without" in note]

    assert {check.name for check in load_methods(definition).filter.checks} == LAYERS - left_out
    assert definition.sizes.keys() & EVIDENCE == {SECTIONS[it] for it in SECTIONS.keys() - left_out}
    assert [cause in note for note in notes] == [True] * len(left_out)


@pytest.mark.parametrize("changes", [{"privacy": MASKS}, {"topology": "edge"}])
def test_publishing_says_where_a_filter_runs_but_sees_less(changes):
    assert left_out_notes(drafted(**changes).definition)[-1].startswith("The filter")
    assert left_out_notes(drafted(defence={"name": "none"}, **changes).definition) == []


@pytest.mark.parametrize("privacy", [LOCAL, MASKS, {"mode": "central"}])
@pytest.mark.parametrize("section", EVIDENCE)
def test_a_spec_that_promises_noise_or_masks_cannot_ask_for_evidence(privacy, section):
    private, size = drafted(privacy=privacy).definition, drafted().definition.sizes[section]

    assert section not in private.sizes
    with pytest.raises(BadInputError, match="the test for"):
        load_methods(private.model_copy(update={"sizes": private.sizes | {section: size}}))


@pytest.mark.parametrize("name", ["int16", "int8", "topk", "sketch"])
def test_every_codec_carries_the_evidence_in_16_bits(name):
    draft, codec = drafted(codec={"name": name}), CODECS.build(name)
    learner = Learner(draft.definition, readings(1), address(1))
    packed = pack_update(codec, learner.update(draft.model, 1))
    opened = unpack_update(codec, packed, draft.definition.sizes)

    for section in EVIDENCE:
        sent = learner.evidence[section]
        assert np.abs(opened.section_floats(section) - sent).max() < np.abs(sent).max() / 2**14


def test_an_option_of_version_1_names_the_defence_that_has_it():
    options = {"roni": {"clip_percent": 200}}

    drafted(defence=VERSION_1 | options)
    with pytest.raises(BadInputError, match='needs name = "version-1"'):
        drafted(defence=options)
    with pytest.raises(BadInputError, match="did you mean 'guard'"):
        drafted(defence={"gaurd": {}})


def table(common=200, rare=20, seed=1):
    """Rows of noise, with the rare label last."""
    values = np.random.default_rng(seed).normal(size=(common + rare, COLUMNS)).astype(np.float32)
    labels = LABELS[np.r_[np.arange(common) % 2, np.full(rare, 2)]]
    return Examples(values, np.arange(len(values)), 1, labels)


def learner_of(examples, window=1):
    names = [f"x{at}" for at in range(COLUMNS)]
    data = {"features": names, "target": "y", "window": window}
    reference = table(2000, 100, seed=0).take(slice(-window))
    definition = drafted(replace(reference, window=window), data=data).definition
    return Learner(definition, examples, address(1))


def rare_sum(learner):
    """The sum of the rare label's rows that the operator can solve for, up to a factor."""
    moments = learner.evidence[PROBE][: (PROBE_FEATURES + 1) * len(LABELS)].reshape(-1, len(LABELS))
    projection = random_projection(COLUMNS, 96, "probe/window")
    return moments[32:-1, 2] @ np.linalg.pinv(projection) / moments[-1, 0]


def likeness(guess, learner, at=-1):
    row = learner.dataset.inputs()[at].numpy().ravel()
    return abs(guess @ row) / np.linalg.norm(guess) / np.linalg.norm(row)


def test_a_label_with_few_different_examples_is_left_out():
    examples = table(rare=8)
    copies = examples.take(np.r_[:207, [206] * 20])

    assert rare_sum(learner_of(examples)).any()
    assert not rare_sum(learner_of(copies)).any()


def test_windows_that_overlap_count_as_one():
    def rare_moments(count):
        windows = replace(table(rare=count + 3).take(slice(-3)), window=4)
        return learner_of(windows, window=4).evidence[PROBE][2 : 3 * PROBE_FEATURES : 3]

    assert rare_moments(32).any()
    assert not rare_moments(16).any()


def test_neither_copies_nor_a_spike_stand_out_of_their_label():
    examples = table()
    spiked = replace(examples, readings=np.r_[examples.readings[:-1], examples.readings[-1:] * 100])

    for learner in map(learner_of, (spiked, examples.take(np.r_[:220, [219] * 100]))):
        assert likeness(rare_sum(learner), learner) < 0.7


def test_the_difference_of_two_probes_does_not_show_a_label_s_one_new_example():
    found = []
    for seed in range(1, 9):
        examples = table(common=300, seed=seed)
        learner = learner_of(examples.take(np.r_[:200, 300:319]))
        before = rare_sum(learner)
        # Only the second label grows, so the first gives both probes their scale.
        learner.use(examples.take(np.r_[:200, 201:300:2, 300:320]))
        found.append(likeness(rare_sum(learner) - before, learner))
    assert np.mean(found) < 0.45


def test_a_label_that_has_not_changed_keeps_its_noise():
    examples = table(common=300)
    before, after = (learner_of(examples.take(np.r_[:200, 201:end:2, 300:320])) for end in (0, 300))

    assert rare_sum(after) == pytest.approx(rare_sum(before), abs=1e-6)


def test_evidence_stays_as_it_is_until_the_floor_s_worth_of_examples_has_gone():
    examples = table()
    learner, is_same = learner_of(examples), []
    first = learner.evidence
    for dropped in (1, 1, 63, 64):
        learner.take_up(examples.take(slice(dropped, None)))
        is_same.append(all(np.array_equal(learner.evidence[it], first[it]) for it in EVIDENCE))

    assert is_same == [True, True, True, False]
    assert learner.rows == len(examples) - 64


def test_mended_labels_show_in_the_next_evidence():
    examples = table()
    learner = learner_of(replace(examples, targets=examples.targets[::-1]))
    learner.take_up(examples)

    assert np.array_equal(learner.evidence[PROBE], learner_of(examples).evidence[PROBE])
