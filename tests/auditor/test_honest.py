"""No false alarm, and no crash on a record that makes no sense."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from fedsense.errors import BadInputError, ForbiddenError, UnreachableError
from fedsense.spec.published import Tolerance
from fedsense.wire.cid import cid_of
from fedsense.wire.encryption import SealingKey
from fedsense.wire.signatures import Signer, sign_receipt
from fedsense_auditor import Check, audit
from fedsense_auditor.history import read_history
from fedsense_auditor.html_page import render_page
from fedsense_auditor.keys import KeyFile, named_auditors
from fedsense_auditor.results import AuditNotes
from fedsense_auditor.task_audit import examine
from fedsense_chain.content import Gateway
from fedsense_chain.errors import RpcError, UnavailableError
from fedsense_chain.ledger import Ledger
from tests.auditor.coordinator import Coordinator, caught, let_the_window_pass, small_draft
from tests.chain.conftest import closed_port
from tests.chain.world import changed

__all__ = ["closed_port"]


class Overlay:
    """A store with some objects added, or with None, taken away."""

    def __init__(self, store, objects):
        self.store, self.objects = store, dict(objects)

    def get(self, cid, max_bytes):
        if cid not in self.objects:
            self.objects[cid] = self.store.get(cid, max_bytes)
        if self.objects[cid] is None:
            raise UnavailableError(f"{cid} is unavailable")
        return self.objects[cid]


def outcomes(result):
    return {check.name: check.outcome for check in result.checks}


def test_an_honest_task_passes_every_check(honest):
    receipts = [receipt for report in honest.reports for receipt in report.receipts]

    result = honest.audit(receipts=receipts)

    assert (result.ok, result.findings, result.rounds) == (True, (), 5)
    assert set(outcomes(result).values()) == {"pass"}
    assert [each.void for each in result.history] == [False, True, False, False, True]
    assert result.head == honest.state.head
    assert any("refused anyone a receipt" in line for line in result.not_checked)


def test_a_public_audit_says_what_it_skipped_and_loads_no_torch(honest, ipfs):
    script = f"""
import sys
from fedsense_auditor import audit
from fedsense_chain.ipfs import IpfsStore
from fedsense_chain.ledger import Ledger

ledger, store = Ledger(*sys.argv[1:3]), IpfsStore(*sys.argv[3:5])
print(audit(ledger, store, {honest.task}).model_dump_json())
assert "torch" not in sys.modules
"""
    places = [honest.world.url, honest.ledger.address, ipfs.url, ipfs.token]
    result = json.loads(subprocess.check_output([sys.executable, "-c", script, *places]))

    assert result["ok"]
    assert [each["number"] for each in result["checks"] if each["outcome"] != "pass"] == [13, 14]
    assert result["not_checked"][0].startswith("Checks 13-14: ")


def test_another_processor_and_thread_count_raise_no_alarm(honest, ipfs, cli, tmp_path):
    import torch

    own = honest.name_auditor()
    own.write(tmp_path / "auditor.key")
    elsewhere = {
        "OMP_NUM_THREADS": torch.get_num_threads() % 2 + 1,
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
        "FEDSENSE_IPFS_TOKEN": ipfs.token,
    }
    places = ["--rpc", honest.world.url, "--ipfs", ipfs.url, "--contract", honest.ledger.address]

    done = cli(
        "audit", honest.task, "--key", tmp_path / "auditor.key", *places, "--json", env=elsewhere
    )

    assert (done.status, done.json["ok"], done.json["full"]) == (0, True, True)
    assert own.auditor in named_auditors(honest.ledger, honest.task)


def test_figures_within_the_tolerance_are_taken_as_recorded(coordinator):
    def nudged(measured):
        def of(update):
            figures = {name: it + 90 for name, it in update.measurement.approximate.items()}
            return changed(update, measurement=changed(update.measurement, approximate=figures))

        return [of(measured[0]), *measured[1:]]

    receipts = coordinator.collect()
    unchanged = coordinator.judge(receipts)
    report = coordinator.judge(receipts, nudged, lambda worth: [worth[0] + 90, *worth[1:]])
    one_example = 10**6 // len(coordinator.reference.examples)
    score = report.outcome.score + one_example
    coordinator.settle(changed(report, outcome=changed(report.outcome, score=score)))

    assert report.outcome.decision != unchanged.outcome.decision
    assert coordinator.audit().ok


def test_an_operator_cannot_widen_the_tolerance_at_will():
    with pytest.raises(BadInputError, match="relative"):
        Tolerance.parse({"relative": 50_000})


def test_a_filter_with_private_state_is_replayed(world, store):
    coordinator = Coordinator(world, store, small_draft(defence={"name": "foolsgold"}))
    coordinator.run_round()
    coordinator.run_round()
    report = coordinator.judge(coordinator.collect())
    coordinator.settle(changed(report, sealed_histories=coordinator.reports[0].sealed_histories))

    assert caught(coordinator.audit()) == {("measurements", 3)}


def test_a_missing_object_is_reported_and_only_an_update_ever_expires(world, coordinator):
    for _ in range(3):
        coordinator.run_round()
    update = coordinator.reports[0].receipts[0].submission.update
    store = Overlay(coordinator.store, {update: None, coordinator.reports[2].previous: None})

    result = coordinator.audit(store=store)
    let_the_window_pass(world)
    later = coordinator.audit(store=store)

    assert caught(result) == {("objects", 1), ("objects", 2)}
    assert (outcomes(result)["aggregate"], outcomes(result)["payments"]) == ("partial", "partial")
    assert any(line.startswith("Checks 13-14 in round 1: ") for line in result.not_checked)
    assert caught(later) == {("objects", 2)}
    assert any(line.startswith("Check 4 in round 1: ") for line in later.not_checked)


def _without(record, *keys):
    """As a version that lacked a field would have written it."""
    inner = document = json.loads(record.to_bytes())
    for key in keys[:-1]:
        inner = inner[key]
    del inner[keys[-1]]
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def test_records_from_before_a_field_was_added_still_pass(world, store, draft):
    old = Coordinator(world, store, draft, lambda spec: _without(spec, "settings", "round_every"))
    report = old.judge(old.collect())
    old.settle(report, content=_without(report, "track"))

    assert old.audit().findings == ()


def test_a_spec_that_reads_two_ways_is_a_finding(world, store, draft):
    twice = Coordinator(world, store, draft, lambda spec: b'{"task_key":"",' + spec.to_bytes()[1:])

    assert caught(twice.audit(full=False)) == {("terms", None)}


def test_a_node_without_past_state_still_checks_the_tasks_own_evidence(honest):
    class Pruned(Ledger):
        def evidence(self, *arguments):
            raise RpcError("missing trie node")

    result = audit(Pruned(honest.world.url, honest.ledger.address), honest.store, honest.task)

    assert (result.ok, outcomes(result)["reputation"]) == (True, "partial")


def test_wrong_arguments_are_errors_and_not_findings(honest, closed_port):
    submission = honest.reports[0].receipts[0].submission
    made_up = sign_receipt(Signer.generate(), honest.world.domain, submission, 9)
    with pytest.raises(BadInputError, match="not given for task"):
        honest.audit(receipts=[made_up])
    with pytest.raises(BadInputError, match="not the key of task"):
        audit(honest.ledger, honest.store, honest.task, key=SealingKey.generate())
    with pytest.raises(ForbiddenError, match="not a named auditor"):
        KeyFile.for_new_auditor().task_key(honest.ledger, honest.task)
    with pytest.raises(BadInputError, match="no task 999999"):
        audit(honest.ledger, honest.store, 999_999)
    with pytest.raises(BadInputError, match="no fedsense contract"):
        audit(Ledger(honest.world.url, Signer.generate().address), honest.store, 1)
    with pytest.raises(UnreachableError):
        honest.audit(store=Gateway(f"http://127.0.0.1:{closed_port}"))


def _places(document):
    """Each container in a JSON document, with each of its keys."""
    keys = document if isinstance(document, dict) else range(len(document))
    for key in keys:
        yield document, key
        if isinstance(document[key], dict | list):
            yield from _places(document[key])


@pytest.fixture(scope="module")
def one_round(honest):
    history, _ = read_history(honest.ledger, honest.task)
    return changed(history, settlements=history.settlements[:1]), Overlay(honest.store, {})


@settings(
    max_examples=120, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    place=st.integers(0, 10**4),
    value=st.sampled_from([None, -1, 0, 10**12, 10**400, "", "accepted", [], {}, [[]], {"x": 1}]),
    in_spec=st.booleans(),
)
def test_a_hostile_report_or_spec_never_crashes_the_audit(honest, one_round, place, value, in_spec):
    (history, store), original = one_round, honest.spec if in_spec else honest.reports[0]
    document = json.loads(original.to_bytes())
    places = list(_places(document))
    container, key = places[place % len(places)]
    # A higher version is not hostile, but out of this release's reach.
    assume(not (in_spec and key in ("format", "rules_version") and value in (10**12, 10**400)))
    # A figure of 0 that is rounded the other way.
    is_rounding = (container[key], value) == (0, -1) and "steadiness" in container
    container[key] = value
    content = json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
    store.objects[cid := cid_of(content)] = content
    [first] = history.settlements
    if in_spec:
        history = changed(history, terms=changed(history.terms, spec=cid))
    else:
        settlement = changed(first, outcome=changed(first.outcome, report=cid))
        history = changed(history, settlements=(settlement,))
    history = changed(history, head=history.heads()[-1])

    result = examine(history, None, (), store, AuditNotes(), honest.key, (), (), None)

    # Only the chain could tell a roster's block, and nobody a time or a change within tolerance.
    is_time = key in ("train_ms", "upload_ms") or container is document.get("timings")
    harmless = content == original.to_bytes() or is_time or key in ("block", "worth")
    assert not result.ok or harmless or is_rounding, key
    assert all(len(finding.message) < 500 for finding in result.findings)


def test_the_page_shows_findings_and_keeps_text_as_text(honest):
    missing = Overlay(honest.store, {honest.reports[1].previous: None})
    result = changed(honest.audit(full=False, store=missing), name="<script>alert(1)</script>")

    page = render_page(result)

    assert "<script" not in page
    assert all(text in page for text in ("Failed.", "Check 4 (objects), round 1", result.head))


def test_the_guide_lists_the_same_checks():
    guide = (Path(__file__).parents[2] / "docs" / "auditing.md").read_text()

    listed = re.findall(r"^\| (\d+) \| `(\w+)` \| (.+?) \|", guide, re.MULTILINE)

    assert listed == [(str(check.number), check.label, check.title) for check in Check]
