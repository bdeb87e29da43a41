"""A store that fails is "could not check". Only what it does say can be a finding."""

import json
from types import SimpleNamespace

import pytest
import requests
from werkzeug import Request, Response

from fedsense.errors import UnreachableError
from fedsense.wire.cid import BLOCK_BYTES
from fedsense_auditor import audit, export_bundle
from fedsense_chain.content import Gateway, NotLocatedError
from fedsense_chain.errors import UnavailableError
from fedsense_chain.ipfs import IpfsStore
from fedsense_chain.ledger import Ledger
from fedsense_ops.services import ipfs as kubo
from fedsense_ops.services import ports
from fedsense_participant.verification import ReceiptStatus, last_verification
from tests.auditor.coordinator import caught, let_the_window_pass
from tests.auditor.test_disputes import Owner
from tests.chain.conftest import serve
from tests.conftest import _serving

__all__ = ["serve"]


class Failing:
    """A store that raises an error for some CIDs, and remembers all that it gave."""

    def __init__(self, store, errors=None):
        self.store, self.errors, self.given = store, errors or {}, {}

    def get(self, cid, max_bytes):
        if cid in self.errors:
            raise self.errors[cid]
        return self.given.setdefault(cid, self.store.get(cid, max_bytes))


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Another kubo, with its gateway open."""
    port = ports.free_port()

    def prepare(settings):
        command, file = kubo.prepare(settings), settings.home / "ipfs/config"
        config = json.loads(file.read_text())
        config["Addresses"]["Gateway"] = [f"/ip4/127.0.0.1/tcp/{port}"]
        file.write_text(json.dumps(config))
        return command

    service = SimpleNamespace(prepare=prepare, is_ready=kubo.is_ready)
    with _serving("ipfs", service, tmp_path_factory) as settings:
        store = IpfsStore(settings.ipfs_url, settings.ipfs_token, offline=True)
        yield SimpleNamespace(store=store, gateway=f"http://localhost:{port}", home=settings.home)


def test_an_honest_task_passes_through_kubo_s_own_gateway_once_that_has_it(
    honest, node, cli, tmp_path
):
    chain = ("--rpc", honest.world.url, "--contract", honest.ledger.address)
    command = ("audit", honest.task, *chain, "--ipfs", node.gateway, "--home", tmp_path, "--json")
    lacking = cli(*command)
    assert (lacking.status, lacking.json["status"]) == (3, 3)
    assert lacking.json["error"].startswith(f"could not check: the spec: {node.gateway} did not")

    honest.audit(store=(seen := Failing(honest.store)))
    node.store.add_named(seen.given)
    url = f"{node.gateway}/ipfs/{next(iter(seen.given))}"
    assert requests.get(url, allow_redirects=False, timeout=30).is_redirect
    result = honest.audit(store=Gateway(node.gateway))
    assert {check.outcome for check in result.checks} == {"pass"}


def test_a_lost_inner_block_is_still_a_missing_object(node):
    blocks = node.home / "ipfs/blocks"
    cid = node.store.add(content := bytes(3 * BLOCK_BYTES) + b"the last block")
    assert node.store.get(cid, len(content)) == content
    next(it for it in blocks.rglob("*.data") if it.read_bytes() == b"the last block").unlink()
    with pytest.raises(UnavailableError):
        node.store.get(cid, len(content))


def test_a_node_that_goes_down_in_mid_reply_has_lost_nothing(serve):
    replies = iter([Response(iter([b"half"]), headers={"Content-Length": 100})])
    url = serve(lambda environ, start: next(replies, Response(status=502))(environ, start))
    with pytest.raises(UnreachableError):
        IpfsStore(url, timeout=0.5, offline=True).get("bafkreiaaaa", 100)


@pytest.mark.parametrize("status", [200, 403, 500])
def test_a_chain_that_stops_answering_at_any_point_gives_no_finding(honest, serve, status):
    left = 0

    @Request.application
    def node(request):
        nonlocal left
        if (left := left - 1) >= 0:
            return Response(requests.post(honest.world.url, json=request.json, timeout=30).content)
        refusal = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "internal"}}
        return Response(json.dumps(refusal), status)

    url = serve(node)
    for answers in range(100):
        left = answers
        try:
            result = audit(Ledger(url, honest.ledger.address, timeout=1), honest.store, honest.task)
        except UnreachableError:
            continue
        assert result.ok, answers
        break
    assert 5 < answers < 99


def test_a_node_that_lacks_a_round_s_events_gives_no_finding(honest, monkeypatch):
    ledger = Ledger(honest.world.url, honest.ledger.address)
    call = ledger.rpc.call

    def behind(method, *params):
        found = call(method, *params)
        return found[:-1] if method == "eth_getLogs" and len(found) > 1 else found

    monkeypatch.setattr(ledger.rpc, "call", behind)
    with pytest.raises(UnreachableError, match="could not check"):
        audit(ledger, honest.store, honest.task)


def test_a_later_outage_hides_no_finding_and_writes_no_bundle(honest, tmp_path):
    first, *_, last = (each.report for each in honest.audit(full=False).history)
    store = Failing(honest.store, {first: UnavailableError("lost"), last: UnreachableError("503")})

    result = export_bundle(tmp_path / "task.zip", honest.ledger, store, honest.task)

    assert (caught(result), result.finished) == ({("objects", 1)}, False)
    assert {each.number for each in result.checks if each.outcome == "pass"} == {1, 2, 12}
    assert not (tmp_path / "task.zip").exists()


def test_a_gateway_need_not_find_an_update_that_nobody_must_keep(coordinator):
    update = coordinator.reports[0].receipts[0].submission.update
    searching = Failing(coordinator.store, {update: NotLocatedError("504")})
    with pytest.raises(UnreachableError, match="could not check: the update of"):
        coordinator.audit(store=searching)

    let_the_window_pass(coordinator.world)
    assert coordinator.audit(store=searching).ok
    with pytest.raises(UnreachableError):
        coordinator.audit(store=Failing(coordinator.store, {update: UnreachableError("503")}))


def test_a_participant_is_not_alarmed_by_an_outage_and_still_sees_an_omission(
    coordinator, tmp_path
):
    owner, store = Owner(coordinator, tmp_path), coordinator.store
    [first] = coordinator.audit(full=False).history
    coordinator.store = failing = Failing(store, {first.report: NotLocatedError("504")})
    with pytest.raises(UnreachableError, match="could not check"):
        owner.verify()
    assert last_verification(tmp_path).alerts == []

    coordinator.store = store
    owner.keep(receipts := coordinator.collect())
    coordinator.settle(coordinator.judge(receipts[:-1]))
    coordinator.store = failing
    assert owner.statuses() == [ReceiptStatus.OMITTED]
    coordinator.store = store
    assert owner.statuses() == [ReceiptStatus.RECORDED, ReceiptStatus.OMITTED]


def test_a_round_that_is_settled_alike_in_another_block_is_no_rewrite(coordinator, tmp_path):
    owner, rpc = Owner(coordinator, tmp_path), coordinator.ledger.rpc
    owner.keep(receipts := coordinator.collect())
    report, before = coordinator.judge(receipts), dict(vars(coordinator))
    snapshot = rpc.call("evm_snapshot")
    coordinator.settle(report)
    first = owner.verify().receipts[-1].anchor

    rpc.call("evm_revert", snapshot)
    assert "rewritten" in owner.verify().alerts[0]
    vars(coordinator).update(before)
    rpc.call("evm_mine")
    coordinator.settle(report)

    found = owner.verify()
    assert (found.alerts, found.receipts[-1].anchor.block) == ([], first.block + 1)
