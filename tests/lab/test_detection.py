"""Detection from a task file to boxes, through the real services."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

from fedsense.data.loading import load_inputs
from fedsense.export import load
from fedsense.kinds.detect import Detect
from fedsense.spec.data import ReadOptions
from fedsense.templates import template
from fedsense_ops.operators import acting_as
from fedsense_participant import Participant, join
from fedsense_participant.training.predictions import predict_own
from fedsense_participant.web.review import review
from tests.core.detect.scenes import write_scenes
from tests.platform.test_web_wizard import submit, upload
from tests.platform.visitors import Account, text_of

CHANGES = [
    *("rounds=4", "min_updates=2", "fleet.size=2", "data.image_size=64"),
    *("train.batch_size=8", "train.steps=10", "train.final_lr=0.001", 'codec.name="int8"'),
]


@pytest.fixture(scope="module")
def trained(cli, platform, tmp_path_factory):
    folder = tmp_path_factory.mktemp("roads")
    for seed, (role, count) in enumerate({"train": 128, "reference": 20, "test": 12}.items()):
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
    assert (result["metric"], result["audit"]) == ("map50", "pass")
    assert result["score"] > max(0.4, result["baseline"], result["other_scores"]["map50_95"])
    assert all(member["tokens"] > 0 for member in result["members"])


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


def test_a_participant_fine_tunes_the_head_and_sees_what_it_finds(trained, platform, tmp_path):
    _, folder = trained
    changes = ["rounds=1", "min_updates=1", "min_participants=1", "train.steps=2", 'sharing="head"']
    changes += ["data.image_size=64", 'model.pretrained="model.safetensors"', "train.lr=0.0001"]
    with acting_as(platform.settings, "roads") as operator:
        invitation = operator.invite(operator.publish_file(folder / "task.toml", changes).id).url
    own = folder / "data/road_vehicles/train"
    join(invitation, own, home=tmp_path)

    [enrolled] = Participant(tmp_path).home.tasks()
    assert review(enrolled.offer.spec, own, ReadOptions()).problems == []
    assert enrolled.offer.methods.uploads.upload_bytes < 1_000_000
    shown = predict_own(enrolled, 12)
    assert set(shown.actual) == {"1 car", "1 bus"}
    assert any(found == true for found, true in zip(shown.predicted, shown.actual, strict=True))
    assert shown.score > 0.4


def test_the_dashboard_takes_a_zip_of_labelled_images(platform, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "set", "zip", write_scenes(tmp_path / "set", 20)))
    visitor = Account(platform).visitor()
    form = upload(visitor, archive.read_bytes(), "road-vehicles", archive.name)
    assert "Escrow 30 rounds" in text_of(submit(visitor, form, **{"data.image_size": "64"}))
