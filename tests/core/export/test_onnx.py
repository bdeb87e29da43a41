import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from fedsense.data.examples import Examples
from fedsense.data.loading import load_inputs
from fedsense.export import ExportedModel
from fedsense.spec.settings import TaskSettings
from fedsense.task.draft import draft_task
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from tests.core.export.trained import train

MODELS = ["mlp", "cnn", "lstm", "gru"]


def run(content, **inputs):
    onnx.checker.check_model(content)
    return onnxruntime.InferenceSession(content).run(None, inputs)[0]


def windows(exported, readings):
    card = exported.card
    return load_inputs(readings, card.settings.data, categories=card.data_schema.categories)


@pytest.mark.parametrize("model", MODELS)
def test_forecasts_equal_torch(readings, model):
    data = {"features": ["sky", "wind", "temp"], "calendar": ["hour"], "transform": "log1p"}
    exported, *_ = train(readings, model=model, horizon=3, **data)
    inputs = windows(exported, readings).inputs()
    expected = exported.predict(readings)["prediction"].to_numpy().reshape(-1, 3)

    np.testing.assert_allclose(run(exported.to_onnx(), readings=inputs), expected, rtol=1e-5)
    np.testing.assert_allclose(
        run(exported.to_onnx(quantise=True), readings=inputs), expected, rtol=0.03
    )


@pytest.mark.parametrize("model", MODELS)
def test_labels_equal_torch(readings, model):
    exported, *_ = train(readings, "classify", model, features=["temp", "wind"], target="sky")
    content, expected = exported.to_onnx(), exported.predict(readings)
    found = run(content, readings=windows(exported, readings).inputs())

    [card] = onnx.load_from_string(content).metadata_props
    labels = json.loads(card.value)["data_schema"]["labels"]
    assert np.take(labels, found.argmax(axis=1)).tolist() == expected["prediction"].to_list()
    np.testing.assert_allclose(found.max(axis=1), expected["confidence"], rtol=1e-5)


def test_a_target_that_is_no_feature_is_a_second_input(readings):
    exported, *_ = train(readings, features=["wind"])
    examples = windows(exported, readings)
    found = run(exported.to_onnx(), readings=examples.inputs(), last=examples.targets[:, :1])
    np.testing.assert_allclose(found[:, 0], exported.predict(readings)["prediction"], rtol=1e-5)


def test_images_equal_torch_and_shrink_when_quantised():
    pixels = np.random.default_rng(1).uniform(0, 255, (40 * 9, 9)).astype(np.float32)
    images = Examples(pixels, np.arange(40) * 9, 9, np.array(["a", "b"] * 20))
    table = {"name": "i", "kind": "classify", "data": {"format": "idx"}, "model": {"type": "cnn"}}
    draft = draft_task(TaskSettings.parse(table), images, seed=1)
    problem = Problem(draft.definition.settings, draft.definition.data_schema)
    expected = torch.softmax(Evaluator(problem, images).outputs(draft.model.floats), dim=1)
    exported = ExportedModel.of(draft.definition, draft.model)
    plain, small = exported.to_onnx(), exported.to_onnx(quantise=True)

    np.testing.assert_allclose(run(plain, readings=images.inputs()), expected, rtol=1e-5)
    np.testing.assert_allclose(run(small, readings=images.inputs()), expected, atol=0.01)
    assert len(small) < 0.4 * len(plain)
