"""Specs and models of format 1 are read and written with the keys that they were released with."""

import json
from zipfile import ZipFile

import pytest
from safetensors import safe_open

from fedsense.errors import BadInputError
from fedsense.export import load
from fedsense.spec.data import ReadOptions
from fedsense.spec.format_1 import KEYS
from fedsense.spec.published import Spec
from tests.released.stored import BUNDLES, STORED


def stored_spec(name):
    with ZipFile(BUNDLES[name]) as bundle:
        return bundle.read(f"ipfs/{json.loads(bundle.read('history.json'))['terms']['spec']}")


def test_every_stored_spec_is_written_as_it_was_read():
    for content in map(stored_spec, BUNDLES):
        assert Spec.parse(content).to_bytes() == content
        assert Spec(**dict(Spec.parse(content))).to_bytes() == content


def test_a_stored_model_is_written_as_it_was_read():
    with safe_open(STORED / "model.safetensors", "pt") as file:
        card = file.metadata()["fedsense"]
    assert load(STORED / "model.safetensors").card.to_bytes().decode() == card


def test_format_1_infers_no_quantity_and_may_state_none():
    spec = json.loads(stored_spec(next(iter(BUNDLES))))
    data = spec["settings"]["data"]
    data |= {"features": ["wind direction", "rain"], "target": "rain", "horizon": 1}
    assert set(Spec.parse(spec).settings.data.quantities.values()) == {"level"}
    data["quantities"] = {"rain": "amount"}
    with pytest.raises(BadInputError, match="keys of a later format"):
        Spec.parse(spec)


def test_reading_options_are_stored_with_no_later_key_that_is_unused():
    assert set(json.loads(ReadOptions().to_bytes())) == set(KEYS["settings.data.read"].split())
