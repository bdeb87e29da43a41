"""Standard JSON-RPC through web3's provider, without the middleware that adds round trips."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from urllib.parse import urlsplit

import requests

from fedsense.errors import FedsenseError, UnreachableError
from fedsense_chain.abi import revert_error
from fedsense_chain.errors import RpcError

if TYPE_CHECKING:
    from web3.types import RPCEndpoint

# All that a `Ledger` asks of a node.
READ_METHODS = frozenset(
    {
        "eth_blockNumber",
        "eth_call",
        "eth_chainId",
        "eth_getBalance",
        "eth_getBlockByNumber",
        "eth_getCode",
        "eth_getLogs",
        "eth_getTransactionReceipt",
    }
)

_BATCH = 50


class Request(NamedTuple):
    method: str
    params: Sequence[object] = ()


class Rpc:
    """A node. Without a `session`, each thread has a connection of its own."""

    def __init__(
        self, url: str, *, session: requests.Session | None = None, timeout: float = 120
    ) -> None:
        # Half a second, which a command that never calls the chain is spared.
        from web3 import HTTPProvider

        self.url = url
        # A provider's URL may hold a key, so messages name only the host.
        self._host = urlsplit(url).netloc.rpartition("@")[2]
        self._provider = HTTPProvider(
            url, {"timeout": timeout}, session, exception_retry_configuration=None
        )

    def call(self, method: str, *params: object) -> Any:
        answer = self._post(
            lambda: self._provider.make_request(cast("RPCEndpoint", method), params)
        )
        return must(self._outcome(answer))

    def batch(self, wanted: Sequence[Request]) -> list[Any]:
        return [must(outcome) for outcome in self.attempt(wanted)]

    def attempt(self, wanted: Sequence[Request]) -> list[Any]:
        """Each request's result, or its error as a value, in few round trips."""
        starts = range(0, len(wanted), _BATCH)
        return [outcome for at in starts for outcome in self._attempt(wanted[at : at + _BATCH])]

    def _attempt(self, wanted: Sequence[Request]) -> list[Any]:
        batch = [(cast("RPCEndpoint", method), params) for method, params in wanted]
        answers = self._post(lambda: self._provider.make_batch_request(batch))
        if not isinstance(answers, list) or len(answers) != len(wanted):
            raise RpcError(f"the chain at {self._host} refused a batch: {str(answers)[:200]}")
        return [self._outcome(answer) for answer in answers]

    def _post(self, post: Callable[[], Any]) -> Any:
        try:
            try:
                return post()
            except requests.ConnectionError:
                # A node closes idle connections, and every request here is safe to repeat.
                return post()
        except requests.HTTPError as error:
            status = error.response.status_code
            kind = UnreachableError if status >= 500 or status == 429 else RpcError
            raise kind(f"the chain at {self._host} answered with HTTP {status}") from None
        except requests.RequestException as error:
            cause = type(error).__name__
            raise UnreachableError(f"the chain at {self._host} is out of reach ({cause})") from None
        except (ValueError, TypeError):
            raise RpcError(f"{self._host} does not answer in JSON-RPC") from None

    def _outcome(self, answer: Any) -> Any:
        match answer:
            # Nodes put a contract's revert data in one of three places.
            case {
                "error": {"data": str(data) | {"data": str(data)} | {"result": str(data)}} as error
            } if data.startswith("0x") and "revert" in str(error.get("message")).lower():
                return revert_error(from_hex(data))
            case {"error": {"message": message}}:
                return RpcError(f"the chain at {self._host} refused a request: {message}")
            case {"result": result}:
                return result
        return RpcError(f"{self._host} does not answer in JSON-RPC")


def must(outcome: Any) -> Any:
    if isinstance(outcome, FedsenseError):
        raise outcome
    return outcome


def to_hex(data: bytes) -> str:
    return "0x" + data.hex()


def from_hex(data: str) -> bytes:
    return bytes.fromhex(data.removeprefix("0x"))
