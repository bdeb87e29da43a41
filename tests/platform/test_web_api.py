"""The OpenAPI document, the auditors' JSON-RPC endpoint, and the limits on requests."""

import pytest
import requests
from openapi_spec_validator import validate
from web3 import Web3

from fedsense.limits import LIMITS
from fedsense_platform.web.app import create_app
from tests.platform.participants import draft
from tests.platform.visitors import Account

REFUSED = [
    "evm_mine",
    "evm_snapshot",
    "miner_stop",
    "personal_listAccounts",
    "eth_sendTransaction",
    "EVM_MINE",
    ["eth_chainId"],
]


def test_plain_web3_reads_a_task_with_the_published_abis(platform):
    task = Account(platform).api.publish(draft(rounds=3, reward_per_round=5)).id
    info = requests.get(f"{platform.url}/api/v1/contracts").json()
    w3 = Web3(Web3.HTTPProvider(info["rpc_url"]))
    ledger, token = (w3.eth.contract(**info[name]) for name in ("ledger", "token"))

    [event] = ledger.events.TaskPublished.get_logs({"task": task}, from_block=0)
    assert w3.eth.chain_id == info["chain_id"]
    assert ledger.functions.taskCount().call() >= task
    assert event.args.terms.reward == 5 * 10 ** token.functions.decimals().call()
    assert w3.eth.get_transaction_receipt(event.transactionHash).status == 1


def test_rpc_refuses_what_steers_the_node_alone_and_in_a_batch(platform):
    methods = ["eth_chainId", *REFUSED]
    calls = [{"jsonrpc": "2.0", "id": at, "method": each} for at, each in enumerate(methods)]
    batch = requests.post(platform.settings.rpc_url, json=calls).json()
    alone = [requests.post(platform.settings.rpc_url, json=call).json() for call in calls]

    assert batch == alone
    assert [answer["id"] for answer in batch] == list(range(len(calls)))
    assert "result" in batch[0]
    assert {answer["error"]["code"] for answer in batch[1:]} == {-32601}
    assert requests.post(platform.settings.rpc_url, json=[calls]).json()["error"]["code"] == -32600


def test_the_openapi_document_is_valid_and_covers_every_route(platform):
    document = requests.get(f"{platform.url}/api/v1/openapi.json").json()
    validate(document)
    rules = create_app(platform.settings).url_map.iter_rules()
    served = [
        rule for rule in rules if rule.rule.startswith("/api/") and "openapi" not in rule.rule
    ]
    operations = [each for path in document["paths"].values() for each in path.values()]
    assert len(operations) == len(served)
    assert all("400" in each["responses"] and each["summary"] for each in operations)

    publish = document["paths"]["/api/v1/tasks"]["post"]
    submit = document["paths"]["/api/v1/tasks/{task_id}/updates"]["post"]
    assert [*publish["requestBody"]["content"]] == ["multipart/form-data"]
    assert [each["name"] for each in submit["parameters"]] == ["task_id", "Fedsense-Submission"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/api/v1/nothing", 404), ("GET", "/rpc", 405), ("POST", "/api/v1/tasks", 401)],
)
def test_programs_get_their_errors_in_json(platform, method, path, status):
    answer = requests.request(method, platform.url + path)
    assert (answer.status_code, [*answer.json()]) == (status, ["error"])


def test_requests_are_limited_by_key_and_by_address(platform, monkeypatch):
    monkeypatch.setattr(LIMITS, "requests_per_key", 2)
    monkeypatch.setattr(LIMITS, "requests_per_address", 4)
    client = create_app(platform.settings).test_client()

    def ask(key):
        return client.get("/api/v1/platform", headers={"Authorization": f"Bearer {key}"})

    answers = [ask(key) for key in "aaabc"]
    assert [answer.status_code for answer in answers] == [200, 200, 429, 200, 429]
    assert "FEDSENSE_MAX_REQUESTS_PER_ADDRESS" in answers[-1].json["error"]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 60
