"""How much of a provider's daily quota the public may spend."""

import threading
from dataclasses import dataclass
from time import monotonic

from cachetools import LRUCache

from fedsense.errors import UnreachableError

_DAY = 86_400
# In plain calls. Providers charge more for these.
_COSTS = {"eth_getLogs": 4, "eth_estimateGas": 4, "eth_sendRawTransaction": 10}
# So much of a day's budget may go at once. The rest comes evenly, so no day exceeds the whole.
_AT_ONCE = 0.25
_SHARE_OF_AN_ADDRESS = 0.5
# A client that came back for each single call would crawl for hours instead of giving up.
_WORTH_RETRYING = 0.1


class ThrottledError(UnreachableError):
    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass
class _Bucket:
    daily: float
    used: float = 0
    drained_at: float = 0

    def wait_for(self, cost: int) -> float:
        """Seconds until it is worth asking again, or 0 if there is room now."""
        size, rate, now = self.daily * _AT_ONCE, self.daily * (1 - _AT_ONCE) / _DAY, monotonic()
        self.used, self.drained_at = max(self.used - (now - self.drained_at) * rate, 0), now
        lacking = self.used + cost - size
        return max(lacking, size * _WORTH_RETRYING) / rate if lacking > 0 else 0


class Budget:
    """Token buckets: one for all, and a smaller one for each address."""

    def __init__(self, calls_a_day: int) -> None:
        self._all = _Bucket(calls_a_day)
        self._addresses = LRUCache[str | None, _Bucket](10_000)
        self._lock = threading.Lock()

    def spend(self, address: str | None, method: str) -> None:
        cost = _COSTS.get(method, 1)
        with self._lock:
            own = _Bucket(self._all.daily * _SHARE_OF_AN_ADDRESS)
            buckets = self._all, self._addresses.setdefault(address, own)
            if seconds := max(bucket.wait_for(cost) for bucket in buckets):
                raise ThrottledError(
                    "this endpoint has used its share of the platform's chain provider (the "
                    "setting public_rpc_calls). Try again later, or use a node of your own",
                    seconds,
                )
            for bucket in buckets:
                bucket.used += cost
