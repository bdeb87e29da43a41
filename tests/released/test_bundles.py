"""Today's rules, replayed on rounds that a release ran. A failure means that they drifted."""

import json
import os
import subprocess
import sys
from functools import cache
from zipfile import ZipFile

import pytest

from fedsense.rules.v1 import alignment
from fedsense.rules.verdicts import Reason
from tests.released import stored
from tests.released.stored import BUNDLES, EVERY_BUNDLE, PLUG_IN, as_released, full_audit

# Rules version 2 added these, so the release's bundles cannot hold them.
SINCE_THE_RELEASE = {Reason.NO_SKILL, Reason.WRONG_UNITS, Reason.STUCK, Reason.SHUFFLED}


@pytest.mark.parametrize("name", EVERY_BUNDLE)
def test_a_bundle_passes_in_full(name, monkeypatch):
    monkeypatch.syspath_prepend(PLUG_IN)

    result, then = full_audit(name), as_released(name)

    assert list(map(str, result.findings)) == []
    assert (result.ok, result.full, result.rounds) == (True, True, then["rounds"])
    assert {check.name: check.outcome for check in result.checks}.items() >= then["checks"].items()


def test_an_older_processor_and_more_threads_raise_no_alarm():
    elsewhere = {
        "OMP_NUM_THREADS": "3",
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "OPENBLAS_CORETYPE": "Nehalem",
    }
    printed = subprocess.check_output(
        [sys.executable, "-P", stored.__file__], env=os.environ | elsewhere
    )

    assert json.loads(printed) == {name: [] for name in EVERY_BUNDLE}


def test_a_retuned_filter_is_noticed(monkeypatch):
    monkeypatch.setattr(alignment, "_PROVEN_RECORD", alignment._PROVEN_RECORD + 1)

    assert "verdicts" in {finding.check for finding in full_audit("classifier").findings}


@cache
def documents(name):
    """A bundle's spec and reports, as plain JSON."""
    with ZipFile(EVERY_BUNDLE[name]) as archive:
        history = json.loads(archive.read("history.json"))
        cids = [it["outcome"]["report"] for it in history["settlements"]]
        spec, *reports = (
            json.loads(archive.read(f"ipfs/{cid}")) for cid in (history["terms"]["spec"], *cids)
        )
    return spec, reports


def decisions(name):
    return [report["outcome"]["decision"] for report in documents(name)[1]]


def reasons(name):
    return {verdict["reason"] for it in decisions(name) for verdict in it["verdicts"]}


def remembered(name, check):
    return [pair for it in decisions(name) for pair in it["tallies"].get(check, {}).items()]


def test_every_reason_was_given():
    given = set().union(*map(reasons, BUNDLES))
    groups = [it for decision in decisions("masks") for it in decision["verdicts"]]

    # A group's members are told these two. The record has the group's own reason, and its culprits.
    assert set(Reason) - given - SINCE_THE_RELEASE == {Reason.GROUP_REFUSED, Reason.SUSPECTED}
    assert not given & SINCE_THE_RELEASE
    assert any(it["culprits"] and it["reason"] != Reason.ACCEPTED for it in groups)


def test_every_mode_of_the_default_filter_was_in_force():
    def measured(name):
        measurement = decisions(name)[0]["verdicts"][0]["measurement"]
        return measurement["exact"].keys() | measurement["approximate"].keys()

    assert measured("classifier") >= {"harm", "lag", "swap", "offset"}
    assert measured("forecast") & {"harm", "lag", "swap", "offset"} == {"harm"}
    assert measured("no-reference") & {"harm", "offset"} == {"offset"}
    assert measured("split-crowd") & {"favour", "harm", "swap"} == {"favour", "harm"}
    assert measured("split-crowd-no-reference") & {"favour", "harm"} == {"favour"}
    assert "favour" not in measured("no-clear-course")
    assert any(key.startswith("doubted/") for key, _ in remembered("no-clear-course", "roni"))
    assert any(key.startswith("spiked/") for key, _ in remembered("classifier", "norm"))
    assert any(key.startswith("passes/") for key, _ in remembered("heads-only", "course"))
    assert min(record for _, record in remembered("local-privacy", "heading")) <= -5_000_000
    assert max(len(it["verdicts"]) for it in decisions("small-rounds")) < 6
    assert Reason.UNORIGINAL in reasons("faint-echo")


def test_every_layer_of_rules_version_2_acted():
    verdicts = [it for decision in decisions("layered") for it in decision["verdicts"]]

    assert documents("layered")[0]["rules_version"] == 2
    assert reasons("layered") >= {Reason.NO_SKILL, Reason.BACKWARDS, Reason.DUPLICATE}
    assert any(it["pay"][0] and not it["weights"]["weights"] for it in verdicts)
    assert any(it["worth"] for it in verdicts)
