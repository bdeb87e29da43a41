"""How much of the chain provider's daily quota the public RPC endpoint may spend.

These are token buckets, which the `limits` library does not have.
"""

import threading
from dataclasses import dataclass
from time import monotonic

from cachetools import LRUCache

from fedsense.errors import UnreachableError

_DAY = 86_400
# Providers charge these methods as several ordinary calls.
_COSTS = {"eth_getLogs": 4, "eth_estimateGas": 4, "eth_sendRawTransaction": 10}
# The share of a day's budget that a bucket holds. The rest refills it evenly over the day.
_BURST_SHARE = 0.25
_SHARE_OF_AN_ADDRESS = 0.5
# A refused client is told to wait until this share is free, so that it does not poll for hours.
_RETRY_SHARE = 0.1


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
        size, rate, now = (
            self.daily * _BURST_SHARE,
            self.daily * (1 - _BURST_SHARE) / _DAY,
            monotonic(),
        )
        self.used, self.drained_at = max(self.used - (now - self.drained_at) * rate, 0), now
        lacking = self.used + cost - size
        return max(lacking, size * _RETRY_SHARE) / rate if lacking > 0 else 0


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
