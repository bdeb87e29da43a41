"""What operators and participants are told of the evidence that goes with updates."""

import re

import pytest

from fedsense.task.draft import draft_task
from fedsense.task.methods import load_methods
from fedsense_cli.commands.lab import caution
from fedsense_participant.consent import consent_to
from fedsense_participant.offer import Offer
from tests.core.tasks import readings, settings

NOISE = {"privacy": {"mode": "local", "epsilon": 4}}


def definition_of(**changes):
    return draft_task(settings(**changes), readings(1), seed=1).definition


def consent_of(**changes):
    definition = definition_of(**changes)
    return consent_to(Offer(1, None, "", "", definition, load_methods(definition)), [])


@pytest.mark.parametrize(
    ("changes", "tested"),
    [
        ({}, ["real", "your own"]),
        (
            {"data": {"features": ["a", "b"], "target": "y", "window": 4, "reference_rows": 0}},
            ["your own"],
        ),
        ({"defence": {"name": "none"}}, []),
        (NOISE, []),
    ],
)
def test_a_summary_of_the_readings_is_named_only_where_one_is_sent(changes, tested):
    told = " ".join(consent_of(**changes).leaves)
    assert re.findall("To show that your data is (.*?), each update carries", told) == tested


def test_the_summary_is_not_counted_as_part_of_the_model():
    assert consent_of().needs == consent_of(defence={"name": "none"}).needs


def test_publishing_names_the_layers_of_the_filter_that_cannot_run(capsys):
    caution(definition_of())
    assert "runs without" not in capsys.readouterr().err
    caution(definition_of(**NOISE))
    assert "runs without the test for real data" in capsys.readouterr().err
