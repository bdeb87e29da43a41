"""Bundles verify with no network, and no file of one can be touched."""

import json
import socket
from contextlib import suppress
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsense.errors import BadInputError
from fedsense.rules.evidence import Evidence
from fedsense.wire.cid import cid_of
from fedsense_auditor import audit_bundle, export_bundle
from fedsense_auditor.bundles import DROPPED_FILE, HISTORY_FILE
from fedsense_auditor.keys import KeyFile
from tests.auditor.coordinator import caught
from tests.chain.world import changed
from tests.hostile.fuzzing import JSON_VALUES, altered, capped_memory, damaged, seeded


@pytest.fixture(scope="module")
def files(bundle):
    with ZipFile(bundle) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def rezipped(tmp_path):
    def rezip(pairs):
        with ZipFile(tmp_path / "changed.zip", "w") as archive:
            for name, content in pairs:
                archive.writestr(name, content)
        return tmp_path / "changed.zip"

    return rezip


def canonical(document):
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def test_a_bundle_is_audited_in_full_with_no_network(honest, bundle, monkeypatch):
    head = honest.state.head
    monkeypatch.delattr(socket, "socket")

    result = audit_bundle(bundle, key=honest.key)

    assert (result.ok, result.rounds, result.head) == (True, 5, head)
    assert any("compare the head" in line for line in result.not_checked)
    assert result.checks[0].outcome == "skipped"
    assert audit_bundle(bundle, head=head).checks[1].outcome == "pass"


def test_changing_or_removing_any_file_fails(files, rezipped):
    assert audit_bundle(rezipped([("ipfs/", b""), *files.items()])).ok
    for name, content in files.items():
        others = [pair for pair in files.items() if pair[0] != name]
        flipped = content[:-1] + bytes([content[-1] ^ 1])

        assert not audit_bundle(rezipped(others)).ok, name
        assert not audit_bundle(rezipped([*others, (name, flipped)])).ok, name


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["README.txt", "../outside", HISTORY_FILE])
def test_adding_a_file_fails(files, rezipped, name):
    result = audit_bundle(rezipped([(name, b"trust me"), *files.items()]))

    assert caught(result) == {("objects", None)}


@pytest.mark.parametrize(
    "content",
    [b'{"format":1,"rounds":[1]}', b'{"format":1,"rounds":[]}', b'{"rounds":"all"}', b"\xff", b""],
)
def test_a_list_of_dropped_rounds_must_be_true_of_the_bundle(files, rezipped, content):
    result = audit_bundle(rezipped([(DROPPED_FILE, content), *files.items()]))

    assert caught(result) == {("objects", None)}


def test_no_value_in_the_history_can_be_changed(files, rezipped):
    def other(value):
        if isinstance(value, bool):
            return not value
        return (
            value + 1 if isinstance(value, int) else value[:-2] + "23"[value[-2] == "2"] + value[-1]
        )

    def leaves(document):
        for key in document if isinstance(document, dict) else range(min(len(document), 1)):
            if isinstance(document[key], dict | list):
                yield from leaves(document[key])
            else:
                yield document, key

    history = json.loads(files[HISTORY_FILE])
    for container, key in leaves(history):
        before, container[key] = container[key], other(container[key])
        result = audit_bundle(rezipped((files | {HISTORY_FILE: canonical(history)}).items()))
        container[key] = before

        assert "history" in {finding.check for finding in result.findings}, key
    assert not audit_bundle(
        rezipped((files | {HISTORY_FILE: canonical(history) + b"\n"}).items())
    ).ok


def test_a_bundle_of_fewer_rounds_has_another_head(coordinator, tmp_path):
    place = (tmp_path / "early.zip", coordinator.ledger, coordinator.store, coordinator.task)
    export_bundle(*place)
    who, operator = coordinator.people[0].address, coordinator.operator.address
    slandered = {who: {operator: Evidence(good=1, clock=1)}}
    coordinator.roster = changed(
        coordinator.roster, evidence=coordinator.roster.evidence | slandered
    )
    coordinator.run_round()
    assert caught(audit_bundle(place[0], head=coordinator.state.head)) == {("history", None)}

    export_bundle(*place)

    assert caught(audit_bundle(place[0], head=coordinator.state.head)) == {("reputation", 2)}


def test_the_command_gives_each_ending_its_status(honest, bundle, files, rezipped, cli, tmp_path):
    passed = cli("audit", "--bundle", bundle, "--html", tmp_path / "audit.html")
    failed = cli("audit", "--bundle", rezipped(list(files.items())[:-1]), "--json")
    refused = cli("audit", "--bundle", tmp_path / "audit.html")

    assert (passed.status, failed.status, refused.status) == (0, 1, 2)
    assert f"Head: {honest.state.head}" in passed.stdout
    assert "Passed." in (tmp_path / "audit.html").read_text()
    assert failed.json["findings"][0].keys() >= {"check", "round", "message"}
    assert "cannot be read as a zip file" in refused.stderr


def test_key_files_are_private_and_never_overwritten(tmp_path):
    own = KeyFile.for_new_auditor()
    own.write(path := tmp_path / "auditor.key")

    assert (KeyFile.read(path), path.stat().st_mode & 0o077) == (own, 0)
    assert own.sealing not in repr(own)
    with pytest.raises(BadInputError, match="never written over"):
        KeyFile.for_new_auditor().write(path)
    with pytest.raises(BadInputError, match="task-key"):
        own.task_key(None, 1)


@seeded(40)
@given(data=st.data())
def test_a_changed_report_fails_its_audit(files, rezipped, data):
    """The history is made to name it, so that it gets as far as the rules."""
    history = json.loads(files[HISTORY_FILE])
    outcome = history["settlements"][0]["outcome"]
    whole = files[f"ipfs/{outcome['report']}"]
    content = data.draw(altered(json.loads(whole), JSON_VALUES).map(canonical) | damaged(whole))
    outcome["report"] = cid_of(content)
    changes = {HISTORY_FILE: canonical(history), f"ipfs/{outcome['report']}": content}
    with capped_memory():
        assert audit_bundle(rezipped((files | changes).items())).ok == (content == whole)


@seeded(40)
@given(data=st.data())
def test_a_changed_history_fails_its_audit(files, rezipped, data):
    content = canonical(data.draw(altered(json.loads(files[HISTORY_FILE]), JSON_VALUES)))
    with capped_memory():
        result = audit_bundle(rezipped((files | {HISTORY_FILE: content}).items()))
    assert result.ok == (content == files[HISTORY_FILE])


@seeded(40)
@given(data=st.data())
def test_a_damaged_zip_passes_only_as_the_same_record(bundle, honest, tmp_path, data):
    whole, scratch = bundle.read_bytes(), tmp_path / "damaged.zip"
    directory = range(whole.index(b"PK\x01\x02"), len(whole))
    scratch.write_bytes(data.draw(damaged(whole, directory) | damaged(whole, range(100))))
    with capped_memory(), suppress(BadInputError):
        result = audit_bundle(scratch)
        assert result.findings or result.head == honest.state.head


def test_a_bomb_in_a_bundle_is_not_unpacked(tmp_path):
    with ZipFile(scratch := tmp_path / "bomb.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr(HISTORY_FILE, b" " * 20_000_000)

    assert "100 times its size" in audit_bundle(scratch).findings[0].message
