"""The public data sets, for tests that skip without them. `fedsense bench data` gets them."""

import os
import shutil
from pathlib import Path

import pytest

from fedsense_benchmarks.harness import DATA

FOLDER = Path(os.environ.get("FEDSENSE_TEST_DATA", DATA)).absolute()


def dataset(name):
    if not (FOLDER / name).is_dir():
        pytest.skip(f"needs `fedsense bench data {name}`, or FEDSENSE_TEST_DATA")
    return FOLDER / name


def scenario(name, needs, folder):
    """A copy of a benchmark's task file in `folder`, from which its paths lead to the data."""
    (folder / "data").symlink_to(dataset(needs).parent)
    (folder / "scenarios").mkdir()
    return Path(shutil.copy(DATA.parent / "scenarios" / f"{name}.toml", folder / "scenarios"))
