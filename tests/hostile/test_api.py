"""Generated requests, valid and not, to every route of a running platform."""

import json

import pytest
import requests
import schemathesis
from hypothesis import given
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.hostile.fuzzing import ODD_VALUES, altered, seeded
from tests.platform.participants import task_with_participants

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
# These would wait for news of a live task, or end it.
ON_A_STOPPED_TASK = ("/next", "/turn", "/turn/model", "/stop", "/session")
# It jumps back to its start until its gas is gone.
ENDLESS_CODE = "0x5b600056"


@pytest.fixture(scope="module")
def places(account):
    """A stopped and a live task, each with the headers of a session."""
    made = [task_with_participants(account.api, 1, min_participants=3) for _ in range(2)]
    account.api.stop(made[0][0])
    yield [(task, participant.session._headers) for task, [participant] in made]
    account.api.stop(made[1][0])


def test_every_answer_is_one_that_the_document_describes(platform, account, places, subtests):
    schema = schemathesis.openapi.from_url(f"{platform.url}/api/v1/openapi.json")
    as_operator = {"Authorization": f"Bearer {account.api.http.token}"}
    statuses = set()

    def try_out(operation):
        task, as_member = places[not operation.path.endswith(ON_A_STOPPED_TASK)]
        is_members = "SessionToken" in str(operation.definition.raw.get("security"))
        cases = [operation.as_strategy(generation_mode=mode) for mode in GenerationMode]

        @seeded(8)
        @given(st.one_of(cases))
        def ask(case):
            # Other numbers may be other tests' tasks.
            if str((case.path_parameters or {}).get("task_id")).isdigit():
                case.path_parameters["task_id"] = task
            answer = case.call(headers=as_member if is_members else as_operator, timeout=15)
            statuses.add(answer.status_code)
            case.validate_response(answer, checks=CHECKS)

        ask()

    for found in schema.get_all_operations():
        with subtests.test(found.ok().label):
            try_out(found.ok())
    assert statuses >= {200, 201, 400, 404}


@seeded(60)
@given(data=st.data())
def test_any_json_rpc_call_gets_a_result_or_an_error(platform, data):
    address = "0x" + "12" * 20
    usual = {
        "eth_call": [{"to": address, "data": "0x"}, "latest"],
        "eth_estimateGas": [{"to": address}],
        "eth_feeHistory": ["0x1", "latest", [50]],
        "eth_getLogs": [{"address": address, "fromBlock": "0x0", "topics": []}],
        "eth_getBlockByNumber": ["0x0", False],
        "eth_sendRawTransaction": ["0x02c0"],
    }
    method, params = data.draw(st.sampled_from(list(usual.items())))
    values = ODD_VALUES | st.sampled_from([None, float("nan"), "\ud800", "0x" + "f" * 12])
    call = data.draw(altered({"id": 1, "method": method, "params": params}, values))

    answer = requests.post(platform.settings.rpc_url, json.dumps(call), timeout=15)

    assert answer.status_code == 200
    assert answer.json().keys() & {"result", "error"}


@pytest.mark.parametrize("method", ["eth_call", "eth_estimateGas"])
def test_a_call_cannot_keep_the_chain_running_its_own_code(platform, method):
    def error_of(*params):
        call = {"id": 1, "method": method, "params": params}
        return requests.post(platform.settings.rpc_url, json=call, timeout=15).json()["error"]

    plenty = dict.fromkeys(["gas", "gasLimit"], hex(10**12))
    address = "0x" + "12" * 20

    assert "gas" in error_of({"data": ENDLESS_CODE} | plenty, "latest")["message"].lower()
    assert error_of({"to": address}, "latest", {address: {"code": ENDLESS_CODE}})["code"] == -32602
