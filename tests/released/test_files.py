"""Released files that are read without any service."""

import csv
from hashlib import sha256
from importlib.resources import files

import pytest

from tests.released.stored import STORED

NEVER_CHANGED = {
    ("fedsense_platform", "db/migrations/versions/0001_first_tables.py"): (
        "c161d2f5b93603ff00560de8e3a32c7fe0be00c392aa67c77e09cfdb247c9bdc"
    ),
    ("fedsense_chain", "artifacts/Ledger.json"): (
        "bf55dfbc72bddca4d1c4f6103845e45f3a244c9b77b92a36feaf5b6f5bb775d4"
    ),
    ("fedsense_chain", "artifacts/DevToken.json"): (
        "48f5b6bb8675227eb010d0937ed17860f3d9c162f2f77652ae3726396de5d872"
    ),
}


@pytest.mark.parametrize(("package", "path"), NEVER_CHANGED)
def test_what_homes_were_built_from_is_unchanged(package, path):
    content = (files(package) / path).read_bytes()

    assert sha256(content).hexdigest() == NEVER_CHANGED[package, path], "add a new one beside it"


def test_an_exported_model_predicts_what_it_did(cli):
    done = cli("predict", STORED / "model.safetensors", STORED / "readings.csv", "--csv", "-")

    found = list(csv.DictReader(done.stdout.splitlines()))
    expected = list(csv.DictReader((STORED / "predictions.csv").read_text().splitlines()))
    assert len(found) == len(expected), done.stderr
    for now, then in zip(found, expected, strict=True):
        assert float(now.pop("prediction")) == pytest.approx(
            float(then.pop("prediction")), abs=1e-3
        )
        assert now.items() >= then.items()
