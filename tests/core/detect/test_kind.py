"""The score, the loss and the batches of detection, on cases small enough to check by hand."""

import numpy as np
import pytest
import torch

from fedsense.data.loading import load_examples
from fedsense.kinds.detect import Detect
from fedsense.kinds.detect.precision import mean_average_precisions
from tests.core.detect.scenes import settings, write_scenes

A, B, C = [0, 0, 0.2, 0.2], [0.5, 0.5, 0.7, 0.7], [0.8, 0, 1, 0.2]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    examples = load_examples(write_scenes(tmp_path_factory.mktemp("scenes"), 16), settings().data)
    return Detect(settings(), Detect.schema_for(settings(), examples)), examples


def precisions(found, objects):
    return mean_average_precisions(np.float32([found]), np.float32([objects]))


def test_a_second_box_on_one_object_is_a_false_alarm():
    found = [[0, *A, 0.9], [0, *A, 0.8], [0, *B, 0.7]]
    # Precision is 1 up to a recall of 1/3, then 2/3 up to 2/3, and the last object is missed.
    assert precisions(found, [[0, *A], [0, *B], [0, *C]])[0] == pytest.approx((34 + 22) / 101)


def test_classes_count_equally_and_a_wrong_class_is_a_miss():
    found = [[0, *A, 0.9], [0, *B, 0.8], [0, *C, 0.1]]
    assert precisions(found, [[0, *A], [0, *B], [1, *C]])[0] == 0.5


def test_a_loose_box_counts_only_at_the_looser_overlaps():
    assert precisions([[0, 0, 0, 0.2, 0.144, 1]], [[0, *A]]).tolist() == [1] * 5 + [0] * 5


def test_outputs_fitted_to_the_loss_find_each_object_once(scenes):
    kind, examples = scenes
    few = examples.take(slice(4))
    raw = torch.zeros(len(few), len(kind.cells.centres), 6, requires_grad=True)
    optimizer = torch.optim.Rprop([raw], lr=0.1, step_sizes=(1e-4, 0.5))
    for _ in range(60):
        outputs = torch.cat([raw[..., :4].exp(), raw[..., 4:]], dim=2).flatten(1)
        optimizer.zero_grad()
        kind.losses(outputs, torch.tensor(few.targets)).sum().backward()
        optimizer.step()
    found = kind.predictions(outputs.detach(), few)
    assert kind.score(found, few) == 1
    assert kind.in_words(found) == kind.in_words(few.targets)
    assert kind.baseline(examples) < 0.2


def test_boxes_follow_their_objects_through_a_batch(scenes):
    kind, examples = scenes
    inputs, targets = kind.dataset(examples).batch(torch.arange(16), np.random.default_rng(0))
    assert (targets[:, 0, 0] >= 0).sum() >= 12
    for image, (colour, *corners) in zip(inputs.view(16, 64, 64, 3), targets[:, 0], strict=True):
        if colour >= 0:
            rows, columns = (image[..., int(colour)] - image[..., 2] > 0.35).nonzero().T
            seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert np.allclose(seen, 64 * np.array(corners), atol=1.5)


def test_the_rate_falls_to_its_last_and_stays_there_after_a_top_up():
    train = settings(train={"lr": 0.03, "final_lr": 0.01}).train
    rates = [train.rate(number, rounds=3) for number in (1, 2, 3, 9)]
    assert rates == pytest.approx([0.03, 0.02, 0.01, 0.01])


def test_an_auditor_allows_for_one_box_tipped_over_the_line(scenes):
    kind, examples = scenes
    found = np.pad(examples.targets[:, :1], ((0, 0), (0, 0), (0, 1)), constant_values=1)
    falls = []
    for at in range(len(found)):
        tipped = found.copy()
        tipped[at, 0, 0] = -1
        falls.append(1 - kind.score(tipped, examples))
    assert max(falls) <= kind.score_step(examples) < 1.2 * max(falls)
