"""What the public's JSON-RPC endpoint keeps from the chain's node."""

import json
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import requests
from eth_account import Account
from werkzeug import Request, Response

from fedsense_platform.rounds.heartbeat import Heartbeat
from fedsense_platform.web.app import create_app
from fedsense_platform.web.rpc import budget
from tests.chain.conftest import serve
from tests.conftest import CHAIN_PROGRAM
from tests.platform.served import published

__all__ = ["serve"]

KEY = "9aa3d95b3bc440fa88ea12eaa4456161"
GWEI = 10**9
TRANSFER = {"to": "0x" + "12" * 20, "gas": 21_000, "nonce": 0, "chainId": 1337}
LEGACY, TYPED = {"gasPrice": 5 * GWEI}, {"maxFeePerGas": 5 * GWEI, "maxPriorityFeePerGas": 1}
LISTED = [{"address": TRANSFER["to"], "storageKeys": ["0x" + "00" * 32]}]

on_ganache = pytest.mark.skipif(
    CHAIN_PROGRAM != "ganache", reason="other nodes check for themselves"
)


def endpoint(settings):
    with patch.object(Heartbeat, "beat_for_ever"):
        client = create_app(settings).test_client()

    def ask(method, *params, address="10.0.0.1"):
        call = {"id": 1, "method": method, "params": params}
        return client.post("/rpc", json=call, environ_base={"REMOTE_ADDR": address})

    return ask


@pytest.fixture(scope="module")
def ask(backend):
    return endpoint(backend.settings)


def signed(account, **fields):
    return account.sign_transaction(TRANSFER | fields).raw_transaction.to_0x_hex()


@on_ganache
@pytest.mark.parametrize(
    ("is_funded", "fields", "cause"),
    [
        (False, {"gasPrice": 0}, "base fee"),
        (False, {"maxFeePerGas": 0, "maxPriorityFeePerGas": 0}, "base fee"),
        (False, LEGACY, "insufficient funds"),
        (False, TYPED | {"nonce": 3}, "insufficient funds"),
        (True, {"gasPrice": 1}, "base fee"),
        (True, TYPED | {"maxPriorityFeePerGas": 6 * GWEI}, "priority fee"),
        (True, TYPED | {"value": 10**24}, "insufficient funds"),
        (True, LEGACY | {"nonce": 1}, "nonce too high"),
        (True, LEGACY | {"gas": 20_999}, "intrinsic gas"),
        (True, TYPED | {"accessList": LISTED, "gas": 25_299}, "intrinsic gas"),
        (True, TYPED | {"to": b"", "data": bytes(33), "gas": 53_135}, "intrinsic gas"),
        (True, TYPED | {"to": b"", "data": bytes(50_000), "gas": 10**6}, "initcode"),
        (True, TYPED | {"gas": 10**9}, "gas limit"),
        (True, TYPED | {"chainId": 1}, "chain"),
        (True, LEGACY | {"chainId": 1}, ""),
    ],
)
def test_a_transaction_that_cannot_be_mined_changes_nothing(
    backend, ask, fund, is_funded, fields, cause
):
    account = Account.create()
    if is_funded:
        fund(account.address)
    before = backend.ledger.block()
    answer = ask("eth_sendRawTransaction", signed(account, **fields)).json
    assert cause in answer["error"]["message"].lower()
    assert backend.ledger.block() == before


@on_ganache
def test_transactions_that_pay_are_mined_once(backend, ask, fund):
    fund((account := Account.create()).address)
    kinds = [LEGACY, TYPED | {"accessList": LISTED, "gas": 25_300}]
    kinds.append(TYPED | {"to": b"", "data": bytes(33), "gas": 53_136})
    for nonce, fields in enumerate(kinds):
        sent = ask("eth_sendRawTransaction", raw := signed(account, nonce=nonce, **fields)).json
        assert ask("eth_getTransactionReceipt", sent["result"]).json["result"]["status"] == "0x1"
    assert "nonce too low" in ask("eth_sendRawTransaction", raw).json["error"]["message"]


@pytest.fixture
def provider(backend, serve):
    """The chain behind a key, with the calls that it is asked."""
    state = SimpleNamespace(asked=[], status=200)

    @Request.application
    def node(request):
        state.asked.append(method := request.json["method"])
        if method == "web3_clientVersion":
            return Response(json.dumps({"id": 1, "result": "Geth/v1.16"}))
        if method == "eth_getCode":
            refusal = {"code": -32000, "message": f"not for {request.url}", "data": {"key": KEY}}
            return Response(json.dumps({"error": refusal, "project": KEY}), state.status)
        return Response(requests.post(backend.settings.chain_url, json=request.json).content)

    changes = {"chain_url": f"{serve(node)}/v3/{KEY}", "public_rpc_calls": 160}
    state.ask = endpoint(backend.settings.model_copy(update=changes))
    state.ask("eth_chainId", address="10.0.0.9")
    state.asked.clear()
    return state


def test_the_public_cannot_spend_a_provider_s_quota(provider):
    def flood(address):
        fresh = (Account.create().address for _ in range(30))
        return [provider.ask("eth_getBalance", each, "latest", address=address) for each in fresh]

    answered = [sum(it.status_code == 200 for it in flood(f"10.0.0.{at}")) for at in (1, 2, 3)]

    assert (answered, len(provider.asked)) == ([20, 19, 0], 39)
    refused = provider.ask("eth_gasPrice")
    assert (refused.status_code, "public_rpc_calls" in refused.json["error"]) == (429, True)
    assert int(refused.headers["Retry-After"]) > 60


def test_no_day_exceeds_the_budget_and_nearly_all_of_it_can_be_used(monkeypatch):
    calls, passed = budget.Budget(1000), 0
    for second in range(0, 86_400, 10):
        monkeypatch.setattr(budget, "monotonic", lambda now=second: now)
        try:
            calls.spend(str(second % 70), "eth_getLogs")
            passed += 4
        except budget.ThrottledError:
            pass
    assert 990 <= passed <= 1000


def test_callers_share_an_answer_until_the_platform_writes(backend, provider):
    heads = {provider.ask("eth_blockNumber", address=f"10.0.1.{at}").text for at in range(50)}
    assert (len(heads), provider.asked) == (1, ["eth_blockNumber"])
    published(backend, 3)
    assert int(provider.ask("eth_blockNumber").json["result"], 16) == backend.ledger.block_number()


@pytest.mark.parametrize(("given", "passed"), [(200, 200), (401, 503), (402, 503), (429, 429)])
def test_a_provider_s_refusal_never_shows_its_key(provider, given, passed):
    provider.status = given
    answer = provider.ask("eth_getCode", TRANSFER["to"], "latest")
    assert (answer.status_code, "error" in answer.json, KEY in answer.text) == (passed, True, False)
