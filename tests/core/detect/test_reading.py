"""YOLO data sets as labelling tools and cameras write them."""

import shutil

import numpy as np
import pytest
from PIL import Image

from fedsense.data.loading import load_examples, load_inputs
from fedsense.errors import BadInputError
from tests.core.detect.scenes import settings, write_scenes

DATA = settings().data


@pytest.fixture
def folder(tmp_path):
    return write_scenes(tmp_path / "set" / "train", 3)


def objects(examples, at=0):
    rows = examples.targets[at]
    return rows[rows[:, 0] >= 0].astype(float).round(3).tolist()


def label(folder, text):
    (folder / "labels" / "000.txt").write_bytes(text.encode())


def test_boxes_and_outlines_land_on_the_padded_square(folder):
    label(folder, "\ufeff1 0.5 0.5 0.5 0.4\r\n\r\n1 .5 .5 .5 .4\r\n0\t0 0 1.01 0 0.5 1\r\n")
    (folder / "labels" / "001.txt").unlink()
    (folder / "images" / "._000.png").write_text("what macOS leaves behind")
    examples = load_examples(folder, DATA)

    assert objects(examples) == [[1, 0.25, 0.225, 0.75, 0.525], [0, 0, 0, 1, 0.75]]
    assert (len(examples), objects(examples, 1)) == (3, [])
    assert (examples.inputs()[:, 48:] == 114).all()


def test_a_photograph_taken_sideways_is_turned_upright(folder):
    path, exif = folder / "images" / "000.png", Image.Exif()
    upright = load_inputs(path, DATA)
    exif[0x0112] = 6
    Image.open(path).transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    turned = load_inputs(path, DATA)
    assert np.array_equal(turned.readings, upright.readings)
    assert np.array_equal(turned.targets, upright.targets)


def test_classes_go_by_name_and_those_that_the_task_lacks_are_left_out(folder):
    (folder / "data.yaml").unlink()
    (folder.parent / "data.yaml").write_text("names:\n  0: no\n  1: Bus\n  2: car\n")
    label(folder, "0 .1 .1 .1 .1\n1 .5 .5 .1 .1\n2 .8 .8 .1 .1")
    examples = load_examples(folder / "images", DATA, categories={"class": ("car", "bus")})
    assert [row[0] for row in objects(examples)] == [1, 0]
    assert load_examples(folder, DATA).categories == {"class": ("no", "Bus", "car")}


def test_a_zip_reads_as_its_folder_does(folder, tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", folder.parent)
    zipped, plain = load_examples(archive, DATA), load_examples(folder, DATA)
    assert np.array_equal(zipped.readings, plain.readings)
    assert np.array_equal(zipped.targets, plain.targets)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("labels/000.txt", "0 .5 .5 .1 .1\n0 64 48 20 20", "000.txt, line 2: .* not pixels"),
        ("labels/000.txt", "2 .5 .5 .1 .1", "classes go from 0 to 1"),
        ("labels/000.txt", "car .5 .5 .1 .1", "line 1"),
        ("labels/000.txt", "0 .5 .5 nan .1", "shares of the image"),
        ("labels/000.txt", "0 .5 .5 .1", "expected a class"),
        ("images/000.png", "not an image", "not a whole image"),
        ("data.yaml", "names: [", "not YAML"),
        ("data.yaml", "nc: 2", "needs `names`"),
        ("data.yaml", "names: [cat, dog]", "none of the task's classes"),
    ],
)
def test_a_fault_is_named(folder, file, content, message):
    (folder / file).write_text(content)
    with pytest.raises(BadInputError, match=message):
        load_examples(folder, DATA, categories={"class": ("car", "bus")})


def test_images_without_labels_serve_for_prediction_alone(folder):
    shutil.rmtree(folder / "labels")
    assert np.isnan(load_inputs(folder, DATA).targets).all()
    with pytest.raises(BadInputError, match="has no labels"):
        load_examples(folder, DATA)
