"""Which calls `/rpc` takes."""

from http import HTTPStatus
from math import ceil
from typing import Any

from flask import Blueprint, Response, current_app, jsonify, request

from fedsense_platform.web.context import backend
from fedsense_platform.web.errors import failure
from fedsense_platform.web.rpc.budget import ThrottledError
from fedsense_platform.web.rpc.upstream import Answer, Upstream, error

routes = Blueprint("rpc", __name__)

_LONGEST_BATCH = 100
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


@routes.post("/rpc")
def rpc() -> Response:
    asked = request.get_json(force=True, silent=True)
    calls: list[Any] = asked if isinstance(asked, list) else [asked]
    if not 0 < len(calls) <= _LONGEST_BATCH or not all(isinstance(call, dict) for call in calls):
        refusal = error(-32600, f"expected 1 to {_LONGEST_BATCH} JSON-RPC requests")
        return jsonify(jsonrpc="2.0", id=None, **refusal)
    answers = [{"jsonrpc": "2.0", "id": call.get("id"), **_answer(call)} for call in calls]
    return jsonify(answers if isinstance(asked, list) else answers[0])


@routes.errorhandler(ThrottledError)
def throttled(refusal: ThrottledError) -> Response:
    response = failure(str(refusal), HTTPStatus.TOO_MANY_REQUESTS)
    response.headers["Retry-After"] = str(ceil(refusal.retry_after))
    return response


def _answer(call: dict[str, Any]) -> Answer:
    method = call.get("method")
    if not isinstance(method, str) or method not in _ALLOWED_METHODS:
        return error(-32601, "this endpoint does not offer that method")
    params = call.get("params", [])
    if method in _RUN_CODE and (params := _with_bounded_work(params)) is None:
        return error(-32602, "expected a transaction, and perhaps a block")
    upstream: Upstream = current_app.extensions["upstream"]
    return upstream.ask(request.remote_addr, method, params)


def _with_bounded_work(params: Any) -> list[Any] | None:
    """A call costs its sender nothing, and may bring code of its own that never ends."""
    match params:
        case [dict(transaction), *block] if len(block) <= 1:
            ledger, to = backend().ledger, str(transaction.get("to")).lower()
            if to == ledger.address or to == ledger.token.lower():
                return [transaction, *block]
            kept = {key: value for key, value in transaction.items() if key != "gasLimit"}
            return [kept | {"gas": hex(_GAS_FOR_OTHER_CODE)}, *block]
    return None
