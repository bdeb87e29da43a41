"""Sorts the downloaded data set into data/road_vehicles/ROLE/VIDEO/, so no video has two roles.

    python arrange_road_vehicles.py DOWNLOADED_FOLDER

Its own `train` and `valid` folders share videos, so a score on `valid` would flatter a model.
"""

import shutil
import sys
from pathlib import Path

# Videos 1 and 6 show one bridge, and 8, test and test2 one expressway: each road has one role.
ROLES = {
    "test": ["2", "7", "12", "test3"],
    "reference": ["4", "13"],
    "train/earlier": ["1", "3", "5", "6", "10", "16"],
    "train/later": ["8", "11", "14", "15", "test", "test2"],
}

source, data = Path(sys.argv[1]), Path("data/road_vehicles")
for role, videos in ROLES.items():
    for video in videos:
        folder = data / role / video
        folder.mkdir(parents=True, exist_ok=True)
        for kind in ("images", "labels"):
            for path in source.glob(f"*/{kind}/{video}_*"):
                shutil.copyfile(path, folder / path.name)
        shutil.copyfile(source / "data.yaml", folder / "data.yaml")
