"""anvil behind a proxy that behaves as real nodes and providers do, in their own words."""

import json
import threading
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import count

import requests
import rlp
from eth_account import Account
from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

from fedsense_chain.node_limits import node_at
from fedsense_chain.rpc import Rpc, from_hex
from fedsense_ops.services import chain, ports
from fedsense_ops.services.process import Process
from fedsense_ops.services.programs import node_modules
from fedsense_ops.services.service import Command
from fedsense_platform.settings import Settings

BEHAVIOURS = (
    "size_limit",
    "log_limit",
    "rate_limit",
    "batch_limit",
    "old_receipts",
    "pruned_state",
    "preconfirmations",
    "lag",
    "dear_gas",
    "free_gas",
)
# Of blocks, for state and for receipts.
KEPT = 64
LOG_RANGE = 10
ZERO_HASH = "0x" + "00" * 32
_READS_STATE = ("eth_call", "eth_getBalance", "eth_getCode", "eth_getTransactionCount")


@contextmanager
def anvil(folder, hardfork="osaka", *options):
    port = ports.free_port()
    own = {"chain_program": "anvil", "chain_port": port, "chain_url": f"http://127.0.0.1:{port}/"}
    settings = Settings.load(folder).model_copy(update=own)
    program = next(node_modules("anvil").glob("*/anvil-*/bin/anvil"))
    arguments = [program, f"--port={port}", "--quiet", "--accounts=0", f"--hardfork={hardfork}"]
    process = Process("chain", Command([*arguments, *options]), settings.home)
    try:
        process.wait_until(partial(chain.is_ready, settings))
        yield settings.chain_url
    finally:
        process.stop()


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


def refusal(message, code=-32000):
    return {"error": {"code": code, "message": message}}


class Provider:
    """`rule(method, params)` may answer in the chain's place. `asked` counts calls by method."""

    def __init__(self, chain_url, *behaviours, rule=None):
        assert set(behaviours) <= set(BEHAVIOURS)
        self.chain, self.behaviours, self.rule = Rpc(chain_url), set(behaviours), rule
        self.asked, self.transactions, self.blocks_searched = Counter(), [], 0
        self._upstream, self._lock, self._turns = requests.Session(), threading.Lock(), count(1)
        self._preconfirmed, self._stale_answers = set(), Counter()

    def __enter__(self):
        app = Request.application(self._serve)
        self._server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_Quiet)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        # With a key in the path, so that nothing learnt of another provider on this port applies.
        self.url = f"http://127.0.0.1:{self._server.port}/{Account.create().address}"
        return self

    def __exit__(self, *_):
        self._server.shutdown()

    def fund(self, address):
        if "free_gas" not in self.behaviours:
            self.chain.call("anvil_setBalance", address, hex(10**24))

    def pass_blocks(self, blocks):
        self.chain.call("anvil_mine", hex(blocks), "0x1")

    def fall_behind(self):
        """The lagging server loses the latest block again."""
        self._stale_answers.clear()

    def forget(self):
        """As a client in a new process would have."""
        vars(node_at(self.url)).update(vars(type(node_at(self.url))()))
        self.asked.clear()
        self.blocks_searched = 0

    def _serve(self, request):
        with self._lock:
            status, body = self._respond(request.json, next(self._turns))
        return Response(json.dumps(body), status, content_type="application/json")

    def _respond(self, asked, serial):
        is_batch, does = isinstance(asked, list), self.behaviours
        calls = asked if is_batch else [asked]
        if "rate_limit" in does and serial % 23 == 0:
            return 429, refusal("Too Many Requests", 429)
        if "batch_limit" in does and len(calls) > 2:
            return 200, [{"id": calls[0]["id"], **refusal("batch too large", -32600)}]
        head = int(self._forward("eth_blockNumber", [])["result"], 16)
        # Every other request goes to a server that gets each block late.
        if "lag" in does and head and serial % 2 and self._stale_answers[head] < 2:
            self._stale_answers[head] += 1
            head -= 1
        answers = [{"jsonrpc": "2.0", "id": it["id"], **self._answer(it, head)} for it in calls]
        if "rate_limit" in does and is_batch and serial % 7 == 0:
            throttled = "Your app has exceeded its compute units per second capacity."
            answers[-1] = {"id": calls[-1]["id"], **refusal(throttled, 429)}
        if is_batch:
            return 200, answers
        return 400 if answers[0].get("error", {}).get("code") == -32600 else 200, answers[0]

    def _answer(self, call, head):
        method, params = call["method"], list(call.get("params", []))
        self.asked[method] += 1
        if self.rule and (own := self.rule(method, params)):
            return own
        if method in _READS_STATE or method == "eth_estimateGas":
            return self._state(method, params, head)
        if own := getattr(self, method, None):
            return own(head, *params)
        if method.startswith(("eth_", "net_")):
            return self._forward(method, params)
        return refusal(f"the method {method} does not exist/is not available", -32601)

    def _forward(self, method, params):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = self._upstream.post(self.chain.url, json=call).json()
        return {key: answer[key] for key in ("result", "error") if key in answer}

    def _state(self, method, params, head):
        block = head if params[1:] in ([], ["latest"]) else int(params[1], 16)
        if block > head:
            return refusal("header not found")
        if "pruned_state" in self.behaviours and block < head - KEPT:
            return refusal(f"historical state {block:064x} is not available")
        answer = self._forward(method, [params[0], hex(block)])
        if method == "eth_estimateGas" and "dear_gas" in self.behaviours and "result" in answer:
            return {"result": hex(3 * int(answer["result"], 16))}
        return answer

    def web3_clientVersion(self, head):  # noqa: N802
        return {"result": "Geth/v1.17.0-stable/linux-amd64"}

    def eth_blockNumber(self, head):  # noqa: N802
        return {"result": hex(head)}

    def eth_gasPrice(self, head):  # noqa: N802
        return {"result": hex(0 if "free_gas" in self.behaviours else 2 * 10**9)}

    def eth_getBlockByNumber(self, head, tag, whole):  # noqa: N802
        number = head if tag == "latest" else int(tag, 16)
        if number > head:
            return {"result": None}
        return self._forward("eth_getBlockByNumber", [hex(number), whole])

    def eth_getLogs(self, head, wanted):  # noqa: N802
        first, last = int(wanted["fromBlock"], 16), int(wanted["toBlock"], 16)
        if "log_limit" in self.behaviours and last - first >= LOG_RANGE:
            words = f"You can make eth_getLogs requests with up to a {LOG_RANGE} block range."
            return refusal(words, -32600)
        self.blocks_searched += last - first + 1
        # Unlike today's geth, some nodes stop at their own head without a word.
        if first > head:
            return {"result": []}
        return self._forward("eth_getLogs", [wanted | {"toBlock": hex(min(last, head))}])

    def eth_getTransactionReceipt(self, head, transaction):  # noqa: N802
        receipt = self._forward("eth_getTransactionReceipt", [transaction]).get("result")
        block = int(receipt["blockNumber"], 16) if receipt else head + 1
        if block > head or ("old_receipts" in self.behaviours and block < head - KEPT):
            return {"result": None}
        if "preconfirmations" in self.behaviours and transaction not in self._preconfirmed:
            self._preconfirmed.add(transaction)
            logs = [log | {"blockHash": ZERO_HASH} for log in receipt["logs"]]
            receipt |= {"blockHash": ZERO_HASH, "logs": logs}
        return {"result": receipt}

    def eth_sendRawTransaction(self, head, raw):  # noqa: N802
        signed = from_hex(raw)
        is_typed = signed[0] < 0x80
        fields = rlp.decode(signed[1:])[4:8] if is_typed else rlp.decode(signed)[2:6]
        gas, to, data = int.from_bytes(fields[0]), fields[1], fields[3]
        if "size_limit" in self.behaviours and len(signed) > 131_072:
            return refusal(f"oversized data: transaction size {len(signed)}, limit 131072")
        if "size_limit" in self.behaviours and gas > 2**24:
            return refusal(f"transaction gas limit too high (cap: {2**24}, tx: {gas})")
        if "dear_gas" in self.behaviours:
            call = {"from": Account.recover_transaction(raw), "data": "0x" + data.hex()}
            call |= {"to": "0x" + to.hex()} if to else {}
            needed = self._forward("eth_estimateGas", [call]).get("result", "0x0")
            if gas < 3 * int(needed, 16):
                return refusal("intrinsic gas too low")
        if "free_gas" in self.behaviours:
            self.chain.call("anvil_setNextBlockBaseFeePerGas", "0x0")
        answer = self._forward("eth_sendRawTransaction", [raw])
        if "result" in answer:
            self.transactions.append((answer["result"], len(signed)))
        return answer
