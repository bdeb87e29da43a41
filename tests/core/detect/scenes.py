"""Photographs of bright rectangles on a dark ground: red is a car, and green a bus."""

import numpy as np
from PIL import Image

from fedsense.spec.settings import TaskSettings

CLASSES = ("car", "bus")


def settings(size=64, **changes):
    table = {"name": "roads", "kind": "detect", "model": {"type": "yolo11n"}}
    return TaskSettings.parse(table | {"data": {"format": "yolo", "image_size": size}} | changes)


def write_scenes(folder, count, seed=0, size=(128, 96)):
    rng = np.random.default_rng(seed)
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)
    (folder / "data.yaml").write_text(f"names: [{', '.join(CLASSES)}]")
    for at in range(count):
        pixels = rng.integers(60, size=(size[1], size[0], 3), dtype=np.uint8)
        sides, kind = rng.integers(30, 50, size=2), rng.integers(2)
        near = rng.integers(size - sides)
        pixels[near[1] : near[1] + sides[1], near[0] : near[0] + sides[0], kind] = 255
        Image.fromarray(pixels).save(folder / "images" / f"{at:03}.png")
        box = [*(near + sides / 2) / size, *sides / size]
        (folder / "labels" / f"{at:03}.txt").write_text(" ".join(map(str, [kind, *box])))
    return folder
