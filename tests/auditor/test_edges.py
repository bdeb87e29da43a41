"""Forged reports of an edge, in the first round of a released task."""

import json
from zipfile import ZipFile

import pytest

from fedsense.wire.cid import cid_of
from fedsense_auditor import audit_bundle
from fedsense_auditor.history import History
from fedsense_auditor.keys import KeyFile
from tests.auditor.coordinator import caught
from tests.auditor.test_bundles import canonical
from tests.chain.world import changed
from tests.released.stored import BUNDLES


@pytest.fixture
def audit_with(tmp_path):
    def audited(**fields):
        """The first edge's first accepted verdict gets these fields."""
        with ZipFile(BUNDLES["edges"]) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        stored = json.loads(files["history.json"])
        del stored["settlements"][1:]
        outcome = stored["settlements"][0]["outcome"]
        report = json.loads(files[f"ipfs/{outcome['report']}"])
        verdicts = report["edges"][0]["verdicts"]
        verdict = next(each for each in verdicts if each["reason"] == "accepted")
        verdict |= {name: change(verdict[name]) for name, change in fields.items()}
        outcome["report"] = cid_of(content := canonical(report))
        history = History.parse(stored)
        files["history.json"] = changed(history, head=history.heads()[-1]).to_bytes()
        files[f"ipfs/{outcome['report']}"] = content
        with ZipFile(tmp_path / "forged.zip", "w") as archive:
            for name, each in files.items():
                archive.writestr(name, each)
        key = KeyFile.read(BUNDLES["edges"].with_suffix(".key")).task_key(None, history.task)
        return audit_bundle(tmp_path / "forged.zip", key=key)

    return audited


def test_a_verdict_without_an_author_is_a_malformed_report(audit_with):
    assert caught(audit_with(members=lambda _: [])) == {("reports", 1)}


def test_a_forged_figure_that_breaks_the_rules_is_traced_to_its_edge(audit_with):
    result = audit_with(measurement=lambda true: true | {"exact": {}})

    assert ("measurements", 1) in caught(result)
    assert any("signed falsely: 'norm' of" in finding.message for finding in result.findings)
