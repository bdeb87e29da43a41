"""The public's view of the two stores. Neither node is ever exposed itself."""

import threading
from typing import Any
from weakref import WeakValueDictionary

import requests
from flask import Blueprint, Response, jsonify, request

from fedsense.errors import NotFoundError, UnreachableError
from fedsense_chain.errors import UnavailableError
from fedsense_platform.web.context import backend

routes = Blueprint("stores", __name__)

_LONGEST_BATCH = 100
_CALLS_AT_ONCE = 4
_RUN_CODE = ("eth_call", "eth_estimateGas")
_GAS_FOR_OTHER_CODE = 100_000
# A signed transaction pays its own gas, and lets anyone relay a dispute or a claim.
_ALLOWED_METHODS = frozenset(
    {
        "eth_blockNumber",
        "eth_call",
        "eth_chainId",
        "eth_estimateGas",
        "eth_feeHistory",
        "eth_gasPrice",
        "eth_getBalance",
        "eth_getBlockByHash",
        "eth_getBlockByNumber",
        "eth_getCode",
        "eth_getLogs",
        "eth_getStorageAt",
        "eth_getTransactionByHash",
        "eth_getTransactionCount",
        "eth_getTransactionReceipt",
        "eth_maxPriorityFeePerGas",
        "eth_sendRawTransaction",
        "net_version",
        "web3_clientVersion",
    }
)

_turns = WeakValueDictionary[str | None, threading.Semaphore]()
_turns_lock = threading.Lock()


@routes.get("/ipfs/<cid>")
def content(cid: str) -> Response:
    headers = {"Cache-Control": "public, max-age=31536000, immutable"}
    try:
        found = backend().objects.get(cid)
    except UnavailableError as error:
        raise NotFoundError(str(error)) from None
    return Response(found, mimetype="application/octet-stream", headers=headers)


@routes.post("/rpc")
def rpc() -> Response:
    asked = request.get_json(force=True, silent=True)
    calls: list[Any] = asked if isinstance(asked, list) else [asked]
    if not 0 < len(calls) <= _LONGEST_BATCH or not all(isinstance(call, dict) for call in calls):
        return jsonify(_refusal({}, -32600, f"expected 1 to {_LONGEST_BATCH} JSON-RPC requests"))
    with _turn_of(request.remote_addr):
        answers = [_answer(call) for call in calls]
    return jsonify(answers if isinstance(asked, list) else answers[0])


def _turn_of(address: str | None) -> threading.Semaphore:
    """Rounds settle on the same node, so no address may build up a queue there."""
    with _turns_lock:
        return _turns.setdefault(address, threading.Semaphore(_CALLS_AT_ONCE))


def _answer(call: dict[str, Any]) -> Any:
    method = call.get("method")
    if not isinstance(method, str) or method not in _ALLOWED_METHODS:
        return _refusal(call, -32601, "this endpoint does not offer that method")
    params = call.get("params", [])
    if method in _RUN_CODE and (params := _with_bounded_work(params)) is None:
        return _refusal(call, -32602, "expected a transaction, and perhaps a block")
    # Built anew, so that the node sees nothing but what was checked.
    checked = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    try:
        answer = requests.post(backend().settings.chain_url, json=checked, timeout=60).json()
    except requests.exceptions.InvalidJSONError:
        return _refusal(call, -32602, "the chain could not read that request")
    except requests.RequestException:
        raise UnreachableError("the platform cannot reach its chain") from None
    # Ganache adds a stack trace, with the paths of this machine.
    if isinstance(answer.get("error"), dict):
        answer["error"].pop("stack", None)
    return answer | {"id": call.get("id")}


def _with_bounded_work(params: Any) -> list[Any] | None:
    """A call costs its sender nothing, and may bring code of its own that never ends."""
    match params:
        case [dict(transaction), *block] if len(block) <= 1:
            ledger = backend().ledger
            if str(transaction.get("to")).lower() in (ledger.address, ledger.token.lower()):
                return [transaction, *block]
            kept = {key: value for key, value in transaction.items() if key != "gasLimit"}
            return [kept | {"gas": hex(_GAS_FOR_OTHER_CODE)}, *block]
    return None


def _refusal(call: dict[str, Any], code: int, message: str) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": call.get("id"), "error": {"code": code, "message": message}}
