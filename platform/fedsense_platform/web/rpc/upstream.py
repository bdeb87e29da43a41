"""Passing the public's calls to the chain's node, without tying it up or using up its quota."""

import json
import re
import threading
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from http import HTTPStatus
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

import requests
from cachetools import TTLCache

from fedsense.errors import UnreachableError
from fedsense_platform.backend import Backend
from fedsense_platform.web.rpc import transactions
from fedsense_platform.web.rpc.budget import Budget, ThrottledError
from fedsense_platform.web.timeouts import ACTION_SECONDS

Answer = dict[str, Any]

_SEND = "eth_sendRawTransaction"
_SLOW_METHODS, _SLOW_SECONDS = ("eth_getLogs", "eth_estimateGas", _SEND), 60
_CALLS_AT_ONCE = 4
# A sender needs these as they are now.
_NEVER_SHARED = (_SEND, "eth_estimateGas", "eth_getTransactionCount")
_SHARED_SECONDS, _SHARED_BYTES = 10, 32 << 20
_NOT_THE_CALLERS_FAULT = (
    *(HTTPStatus.UNAUTHORIZED, HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.FORBIDDEN),
    *(HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT),
)
_SHORTEST_KEY = 8


def error(code: int, message: str) -> Answer:
    return {"error": {"code": code, "message": message}}


class Upstream:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._url = backend, backend.settings.chain_url
        self._budget = Budget(backend.settings.public_rpc_calls)
        self._lock = threading.Lock()
        self._semaphores = WeakValueDictionary[str | None, threading.Semaphore]()
        self._shared: TTLCache[str, str] = TTLCache(_SHARED_BYTES, _SHARED_SECONDS, getsizeof=len)
        self._newest_receipt = 0
        self._answered_at = self._timed_out_at = -float("inf")

    def ask(self, address: str | None, method: str, params: Any) -> Answer:
        asked_at = monotonic()
        # Rounds settle on the same node, so no address may build up a queue there.
        with self._semaphore(address, _CALLS_AT_ONCE):
            if self._timed_out_at > max(asked_at, self._answered_at):
                raise UnreachableError("the platform's chain does not answer")
            rpc = self._backend.ledger.rpc
            if method == _SEND and rpc.is_development:
                return self._send_checked(params)
            if "chain" in self._backend.settings.external and not rpc.is_development:
                return self._within_budget(address, method, params)
            return self._forward(method, params)

    def _semaphore(self, whose: str | None, at_once: int) -> threading.Semaphore:
        with self._lock:
            return self._semaphores.setdefault(whose, threading.Semaphore(at_once))

    def _send_checked(self, params: Any) -> Answer:
        if (transaction := transactions.decode(params)) is None:
            return error(-32602, "expected one signed transaction, of at most 128 KiB")
        # Or two of one sender's could both pass, on the same balance and nonce.
        with self._semaphore(transaction["from"], 1):
            if objection := transactions.objection(transaction, self._result):
                return error(-32000, objection)
            return self._post(_SEND, params)

    def _result(self, method: str, *params: object) -> Any:
        return self._post(method, params)["result"]

    def _within_budget(self, address: str | None, method: str, params: Any) -> Answer:
        """An answer serves all who ask the same, unless a transaction is known to be newer."""
        moment = self._backend.deployment().last_block, self._newest_receipt
        question = sha256(json.dumps([moment, method, params]).encode()).hexdigest()
        with self._lock:
            if known := self._shared.get(question):
                return {"result": json.loads(known)}
        answer = self._forward(method, params, partial(self._budget.spend, address))
        if (result := answer.get("result")) is not None and method not in _NEVER_SHARED:
            with self._lock:
                if method == "eth_getTransactionReceipt":
                    block = int(result.get("blockNumber") or "0x0", 16)
                    self._newest_receipt = max(self._newest_receipt, block)
                if len(text := json.dumps(result)) <= _SHARED_BYTES:
                    self._shared[question] = text
        return answer

    def _forward(
        self, method: str, params: Any, charge: Callable[[str], None] = lambda method: None
    ) -> Answer:
        charge(method)
        if method in _SLOW_METHODS and monotonic() > self._answered_at + ACTION_SECONDS:
            # The long wait is only for a node that answers at all.
            charge("eth_chainId")
            self._post("eth_chainId", [])
        return self._post(method, params)

    def _post(self, method: str, params: Any) -> Answer:
        # Built anew, so that the node sees nothing but what was checked.
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        seconds = _SLOW_SECONDS if method in _SLOW_METHODS else ACTION_SECONDS
        try:
            response = requests.post(self._url, json=call, timeout=seconds)
            self._answered_at, status = monotonic(), response.status_code
            if status == HTTPStatus.TOO_MANY_REQUESTS:
                raise ThrottledError("the platform's chain provider limits its rate", 1)
            if status in _NOT_THE_CALLERS_FAULT:
                raise UnreachableError(f"the platform's chain answered with HTTP {status}")
            return self._cleaned(response.json())
        except requests.exceptions.InvalidJSONError:
            return error(-32602, "the chain could not read that request")
        except requests.Timeout:
            self._timed_out_at = monotonic()
            raise UnreachableError("the platform's chain does not answer") from None
        except requests.RequestException:
            raise UnreachableError("the platform cannot reach its chain") from None

    def _cleaned(self, answer: Any) -> Answer:
        """Ganache's errors name this machine's paths, and a provider's may quote the URL's key."""
        match answer:
            case {"error": dict(problem)}:
                told = json.dumps({name: it for name, it in problem.items() if name != "stack"})
                for part in re.findall(rf"[\w-]{{{_SHORTEST_KEY},}}", self._url):
                    told = told.replace(part, "...")
                return {"error": json.loads(told)}
            case {"result": result}:
                return {"result": result}
        raise UnreachableError("the platform's chain does not answer in JSON-RPC")
