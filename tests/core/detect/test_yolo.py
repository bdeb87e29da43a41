"""The one module that uses ultralytics."""

import os
import subprocess
import sys

import pytest
import torch

from fedsense.errors import BadInputError
from fedsense.models import Dimensions, yolo
from fedsense.models.cells import Cells, cell_count
from fedsense.models.checkpoints import read_checkpoint

DIMENSIONS = Dimensions(64, 192, cell_count(64) * 7, images=True)

# The hook stops each attempt before it reaches a socket, and tells of it even if that is caught.
WATCHED = """
import os, sys, numpy, torch
from fedsense.models import Dimensions, yolo

def watch(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
        print(event)
        raise OSError

def state():
    return dict(os.environ), torch.save, numpy.get_printoptions(), str(torch.rand(99) * 0)

sys.addaudithook(watch)
before = state()
yolo.Yolo11n().build(Dimensions(64, 192, 84 * 5, True))(torch.zeros(2, 64, 192)).sum().backward()
assert state() == before
assert sys.modules["ultralytics"].SETTINGS["sync"] is False
assert "ultralytics.utils.events" not in sys.modules
"""


def test_it_stays_offline_and_leaves_the_users_settings_alone(tmp_path):
    own = {name: str(tmp_path) for name in ("HOME", "XDG_CONFIG_HOME", "YOLO_CONFIG_DIR")}
    done = subprocess.run(
        [sys.executable, "-c", WATCHED], env=os.environ | own, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (0, "", []), done.stderr


def test_a_checkpoint_of_ultralytics_gives_the_boxes_that_it_gives_there(tmp_path):
    ours = yolo.Yolo11n().build(DIMENSIONS).eval()
    from ultralytics.nn.tasks import DetectionModel

    description = yolo._ultralytics()[1]() | {"scale": "n"}
    theirs, images = DetectionModel(description, nc=3, verbose=False), torch.rand(4, 64, 64, 3)
    with torch.no_grad():
        for layer in theirs.modules():
            layer.momentum = 1.0
        theirs(images.permute(0, 3, 1, 2))
        torch.save({"epoch": -1, "ema": None, "model": theirs.half().eval()}, tmp_path / "best.pt")
        expected, _ = theirs.float()(images.permute(0, 3, 1, 2))
        misfits = ours.load_state_dict(read_checkpoint(tmp_path / "best.pt"), strict=False)
        corners, logits = Cells(64).decode(ours(images.flatten(2)))

    assert (misfits.missing_keys, misfits.unexpected_keys) == ([], ["model.23.dfl.conv.weight"])
    near, far = (64 * corners).chunk(2, dim=2)
    found = torch.cat([(near + far) / 2, far - near, logits.sigmoid()], dim=2)
    assert torch.allclose(found, expected.transpose(1, 2), rtol=1e-3, atol=1e-2)


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_checkpoint_that_names_code_is_refused_unrun(tmp_path):
    torch.save({"model": MakesFolder(tmp_path / "ran")}, tmp_path / "bad.pt")
    with pytest.raises(BadInputError, match=r"would run .*mkdir"):
        read_checkpoint(tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()

    (tmp_path / "bad.pt").write_text("no checkpoint")
    with pytest.raises(BadInputError, match="not a checkpoint"):
        read_checkpoint(tmp_path / "bad.pt")
