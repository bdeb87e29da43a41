"""Detection from a task file to boxes, through the real services."""

import numpy as np
import onnxruntime
import pytest
import torch

from fedsense.data.loading import load_inputs
from fedsense.export import load
from fedsense.kinds.detect import Detect
from fedsense.templates import template
from tests.core.detect.scenes import write_scenes

CHANGES = [
    *("rounds=4", "min_updates=2", "fleet.size=2", "data.image_size=64", "data.min_windows=16"),
    *("train.batch_size=8", "train.steps=10", "train.final_lr=0.001", 'codec.name="int8"'),
]


@pytest.fixture(scope="module")
def trained(cli, platform, tmp_path_factory):
    folder = tmp_path_factory.mktemp("roads")
    for seed, (role, count) in enumerate({"train": 96, "reference": 20, "test": 12}.items()):
        write_scenes(folder / "data/road_vehicles" / role, count, seed)
    (folder / "task.toml").write_text(template("road-vehicles").text)
    sets = [part for change in CHANGES for part in ("--set", change)]
    home = ["--home", platform.home]
    run = cli("run", folder / "task.toml", "--json", *home, *sets)
    assert run.status == 0, run.stderr
    exported = cli("task", "export", run.json["task"], "-o", folder / "model", *home)
    assert exported.status == 0, exported.stderr
    return run.json, folder


def test_a_detector_is_learnt_paid_for_and_audited(trained):
    result, _ = trained
    assert (result["metric"], result["audit"], result["honest_rejected"]) == ("map50", "pass", 0)
    assert result["score"] > max(0.4, result["baseline"], result["other_scores"]["map50_95"])
    assert all(member["tokens"] > 100 for member in result["members"])


def test_its_export_draws_boxes_in_the_files_own_pixels(trained):
    _, folder = trained
    images, model = folder / "data/road_vehicles/test/images", load(folder / "model.safetensors")
    best = model.predict(images).group_by("image").first()
    assert len(best) >= 6
    misses = []
    for row in best.iter_rows(named=True):
        _, x, y, _, _ = np.loadtxt(images.parent / "labels" / row["image"].replace("png", "txt"))
        centre = (row["left"] + row["right"]) / 2, (row["top"] + row["bottom"]) / 2
        misses.append(np.hypot(centre[0] - 128 * x, centre[1] - 96 * y))
    assert np.median(misses) < 8

    card = model.card
    pixels = load_inputs(images, card.settings.data).inputs().astype(np.float32)
    graph = onnxruntime.InferenceSession(folder / "model.onnx")
    [boxes] = graph.run(None, {"images": pixels.reshape(-1, 64, 64, 3)})
    with torch.no_grad():
        outputs = model.module(torch.from_numpy(pixels / 255))
    corners, logits = Detect(card.settings, card.data_schema).cells.decode(outputs)
    assert np.allclose(boxes, torch.cat([64 * corners, logits.sigmoid()], dim=2), atol=0.01)
