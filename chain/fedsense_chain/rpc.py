"""Standard JSON-RPC through web3's provider, without the middleware that adds round trips."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from urllib.parse import urlsplit

import requests

from fedsense.errors import FedsenseError, UnreachableError
from fedsense_chain.abi import revert_error
from fedsense_chain.errors import RpcError
from fedsense_chain.node_limits import LAG_SECONDS, MOST_BLOCKS_BEHIND, node_at

if TYPE_CHECKING:
    from web3.types import RPCEndpoint

# All that a `Ledger` needs of a node.
READ_METHODS = frozenset(
    {
        "eth_blockNumber",
        "eth_call",
        "eth_chainId",
        "eth_gasPrice",
        "eth_getBalance",
        "eth_getBlockByNumber",
        "eth_getCode",
        "eth_getLogs",
        "eth_getTransactionReceipt",
    }
)

_BATCH = 50
_LONGEST_BACK_OFF_SECONDS = 60
# Providers that limit a rate do not all answer with HTTP 429, least of all inside a batch.
_THROTTLED = re.compile(r"rate.?limit|request rate|too many requests|per second|/sec", re.I)
# How geth, reth, Erigon, Nethermind, Besu and anvil say that they do not have a block yet.
_BEHIND = re.compile(
    r"(header|block) not found|unknown block|beyond current head|BlockOutOfRange", re.I
)


class _ThrottledError(UnreachableError):
    retry_after = 0.0


class _BehindError(UnreachableError):
    pass


class Request(NamedTuple):
    method: str
    params: Sequence[object] = ()


class Rpc:
    """A node. Without a `session`, each thread has a connection of its own.

    A request that is throttled, or is for a block that the node lacks yet, is repeated for a while.
    """

    def __init__(
        self, url: str, *, session: requests.Session | None = None, timeout: float = 120
    ) -> None:
        # Half a second, which a command that never calls the chain is spared.
        from web3 import HTTPProvider

        self.url, self.node, self._timeout = url, node_at(url), timeout
        # A provider's URL may hold a key, so messages name only the host.
        self.host = urlsplit(url).netloc.rpartition("@")[2]
        self._provider = HTTPProvider(
            url, {"timeout": timeout}, session, exception_retry_configuration=None
        )

    @property
    def is_development(self) -> bool:
        if self.node.is_development is None:
            version = ""
            with suppress(RpcError):  # Some providers do not say what they run.
                version = self.call("web3_clientVersion")
            self.node.is_development = str(version).startswith("Ganache")
        return self.node.is_development

    def call(self, method: str, *params: object) -> Any:
        request = Request(method, params)
        return unwrap(self._with_retries(request, self._ask(request)))

    def batch(self, wanted: Sequence[Request]) -> list[Any]:
        return [unwrap(outcome) for outcome in self.attempt(wanted)]

    def attempt(self, wanted: Sequence[Request]) -> list[Any]:
        """Each request's result, or its error as a value, in few round trips."""
        outcomes: list[Any] = []
        while left := len(wanted) - len(outcomes):
            some = wanted[len(outcomes) :][: self.node.batch.allows(min(left, _BATCH))]
            outcomes += map(self._with_retries, some, self._ask_together(some))
        return outcomes

    def head(self) -> int:
        """Never before a block that this process has just seen, whichever server answers."""
        return max(int(self.call("eth_blockNumber"), 16), self._fresh_block())

    def latest(self) -> str:
        """The block to name in a read that must see this process's writes."""
        return hex(self.head()) if self._fresh_block() else "latest"

    def while_lagging(self) -> Iterator[None]:
        """Yields at once, and again for as long as a server may be behind the chain."""
        yield
        if not self.is_development:
            yield from _backing_off(min(self._timeout, LAG_SECONDS))

    def _fresh_block(self) -> int:
        block = self.node.fresh_block()
        return block if block and not self.is_development else 0

    def _with_retries(self, request: Request, outcome: Any) -> Any:
        lagging = self.while_lagging()
        throttled = _backing_off(longest := min(self._timeout, _LONGEST_BACK_OFF_SECONDS))
        while isinstance(outcome, _ThrottledError | _BehindError):
            if isinstance(outcome, _ThrottledError):
                if outcome.retry_after > longest:
                    raise outcome
                time.sleep(outcome.retry_after)
            elif self._is_long_past(request):
                # Some nodes use the same words for a block that they have pruned.
                return RpcError(str(outcome))
            if next(lagging if isinstance(outcome, _BehindError) else throttled, outcome):
                raise outcome
            outcome = self._ask(request)
        return outcome

    def _is_long_past(self, request: Request) -> bool:
        match request:
            case ("eth_call", [_, str(block)]) if block.startswith("0x"):
                return int(block, 16) < self.head() - MOST_BLOCKS_BEHIND
        return False

    def _ask(self, request: Request) -> Any:
        method = cast("RPCEndpoint", request.method)
        answer = self._post(lambda: self._provider.make_request(method, request.params))
        return self._outcome(answer)

    def _ask_together(self, wanted: Sequence[Request]) -> list[Any]:
        """Nothing, if the node refuses a batch of this size."""
        if len(wanted) == 1:
            return [self._ask(wanted[0])]
        batch = [(cast("RPCEndpoint", method), params) for method, params in wanted]
        answers = self._post(lambda: self._provider.make_batch_request(batch))
        if isinstance(answers, list) and len(answers) == len(wanted):
            outcomes = [self._outcome(answer) for answer in answers]
            if not any(isinstance(it, RpcError) and "batch" in str(it).lower() for it in outcomes):
                self.node.batch.taken(len(wanted))
                return outcomes
        elif isinstance(refusal := self._outcome(answers), _ThrottledError):
            # One by one, as a batch may cost more than a second's allowance.
            return [self._with_retries(wanted[0], refusal)] + [
                self._with_retries(request, self._ask(request)) for request in wanted[1:]
            ]
        self.node.batch.refused(len(wanted))
        return []

    def _post(self, post: Callable[[], Any]) -> Any:
        """The node's answer, or its refusal as an error."""
        try:
            try:
                return post()
            except requests.ConnectionError:
                # A node closes idle connections, and every request here is safe to repeat.
                return post()
        except requests.HTTPError as error:
            return self._refusal(error.response)
        except requests.RequestException as error:
            cause = type(error).__name__
            raise UnreachableError(f"the chain at {self.host} is out of reach ({cause})") from None
        except (ValueError, TypeError):
            return RpcError(f"{self.host} does not answer in JSON-RPC")

    def _refusal(self, response: requests.Response) -> Any:
        status = response.status_code
        message = f"the chain at {self.host} answered with HTTP {status}"
        if status == 402:
            raise UnreachableError(f"{message}: the provider's quota is spent")
        if status >= 500:
            raise UnreachableError(message)
        if status == 429:
            throttled = _ThrottledError(message)
            with suppress(ValueError):
                throttled.retry_after = max(int(response.headers.get("Retry-After", "")), 0)
            return throttled
        with suppress(ValueError, TypeError, LookupError):
            if response.json()["error"]["message"]:
                return response.json()
        return RpcError(message)

    def _outcome(self, answer: Any) -> Any:
        match answer:
            case FedsenseError():
                return answer
            # Nodes put a contract's revert data in one of three places.
            case {
                "error": {"data": str(data) | {"data": str(data)} | {"result": str(data)}} as error
            } if data.startswith("0x") and "revert" in str(error.get("message")).lower():
                return revert_error(from_hex(data))
            case {"error": {"message": message} as error}:
                words = f"the chain at {self.host} refused a request: {message}"
                if error.get("code") == 429 or _THROTTLED.search(str(message)):
                    return _ThrottledError(words)
                return _BehindError(words) if _BEHIND.search(str(message)) else RpcError(words)
            case {"result": result}:
                return result
        return RpcError(f"{self.host} does not answer in JSON-RPC")


def can_pay(rpc: Rpc, address: str) -> bool:
    """Whether an account has coin for gas, or needs none."""
    balance = int(rpc.call("eth_getBalance", address, rpc.latest()), 16)
    return balance > 0 or int(rpc.call("eth_gasPrice"), 16) == 0


def _backing_off(seconds: float) -> Iterator[None]:
    """Yields after ever longer pauses, until so many seconds have passed."""
    until, pause = time.monotonic() + seconds, 0.05
    while (left := until - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        yield
        pause = min(2 * pause, 5)


def unwrap(outcome: Any) -> Any:
    if isinstance(outcome, FedsenseError):
        raise outcome
    return outcome


def to_hex(data: bytes) -> str:
    return "0x" + data.hex()


def from_hex(data: str) -> bytes:
    return bytes.fromhex(data.removeprefix("0x"))
