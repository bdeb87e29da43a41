"""Tasks whose examples have any number of labels."""

import numpy as np
import onnxruntime
import pytest
import torch

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.export import ExportedModel
from fedsense.spec.settings import TaskSettings
from fedsense.task.draft import draft_task, reference_evaluator
from fedsense.training.local_trainer import LocalTrainer
from fedsense.wire.model import Model


def examples(count=400):
    """Label `a` where the first column is far from zero, either way, and `b` for the second."""
    rng = np.random.default_rng(0)
    struck = rng.random((count, 2)) < 0.3
    readings = rng.normal(0, 0.1, (count, 2)) + struck * rng.choice([-1, 1], (count, 2))
    targets = np.array(["None", "a", "b", "b + a"])[struck @ [1, 2]]
    return Examples(readings.astype(np.float32), np.arange(count - 1), 2, targets[1:])


@pytest.fixture(scope="module")
def draft():
    table = {
        "name": "Faults",
        "kind": "multilabel",
        "data": {"features": ["x", "y"], "target": "faults", "window": 2},
        "model": {"type": "lstm-per-label"},
        "train": {"steps": 200, "lr": 0.03},
    }
    return draft_task(TaskSettings.parse(table), examples(), 1)


@pytest.fixture(scope="module")
def reference(draft):
    return reference_evaluator(draft.definition, draft.reference)


def test_an_answer_counts_only_with_all_its_labels_in_any_spelling(draft, reference):
    assert draft.definition.data_schema.labels == ("a", "b")
    some = Examples(np.zeros((5, 2), "f"), np.arange(4), 2, np.array(["b + a", "b+a", "None", "a"]))
    kind = reference.kind
    assert kind.dataset(some).targets.tolist() == [[1, 1], [1, 1], [0, 0], [1, 0]]
    answers = kind.predictions(torch.tensor([[1.0, 1], [1, -1], [-1, -1], [1, 1]]), some)
    assert answers.tolist() == ["a+b", "a", "none", "a+b"]
    assert kind.score(answers, some) == kind.baseline(some) == 0.5
    with pytest.raises(BadInputError, match="no label 'c'"):
        kind.dataset(Examples(some.readings, some.starts[:1], 2, np.array(["a+c"])))


def test_one_lstm_learns_every_label_and_has_an_onnx_form(draft, reference):
    trainer = LocalTrainer(reference.problem, examples(), (1,))
    trainer.change(draft.model, 1)
    trained = Model.from_floats(trainer.network.floats())
    assert reference.score(trained.floats) > 0.98

    graph = onnxruntime.InferenceSession(ExportedModel.of(draft.definition, trained).to_onnx())
    [odds] = graph.run(None, {"readings": reference.examples.inputs()})
    np.testing.assert_allclose(odds, reference.outputs(trained.floats).sigmoid(), atol=1e-4)


def test_a_site_where_a_label_is_rare_is_forgiven_its_bias(reference):
    targets, kind = reference.dataset.targets, reference.kind
    shy = 4 * targets - 2 - torch.tensor([3.0, 0])
    forgiven = kind.forgive_skew(shy, targets)
    assert forgiven.sigmoid().sum(dim=0).tolist() == pytest.approx(
        targets.sum(dim=0).tolist(), rel=0.01
    )
    assert kind.losses(forgiven, targets).mean() < kind.losses(shy, targets).mean() * 0.7
