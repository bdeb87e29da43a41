"""Reading logs from a node that limits the range of blocks in a request."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fedsense.errors import BadInputError, UnreachableError
from fedsense_chain.errors import RpcError
from fedsense_chain.node_limits import MOST_BLOCKS_BEHIND
from fedsense_chain.rpc import Request, Rpc

Log = dict[str, Any]
# A part of the contract's state after a block. Where it is unchanged, no wanted log was emitted.
Marker = Callable[[int], object]


class LogQuery:
    def __init__(self, rpc: Rpc, address: str, topics: Sequence[object]) -> None:
        self._rpc, self._limit = rpc, rpc.node.log_range
        self._filter = {"address": address, "topics": topics}

    def at_once(self, first: int, last: int, *, may_be_new: bool = True) -> list[Log] | None:
        """None if the node does not take so many blocks."""
        span = last - first + 1
        if span <= 0:
            return []
        if self._limit.allows(span) < span:
            return None
        blocks = {"fromBlock": hex(first), "toBlock": hex(last)}
        try:
            logs = self._get(self._filter | blocks, may_be_new)
        except RpcError:
            # Providers word their limits differently, so any refusal counts as one.
            if span == 1:
                raise
            self._limit.refused(span)
            return None
        self._limit.taken(span)
        return logs

    def scan(
        self, first: int, last: int, marker: Marker | None = None, *, backwards: bool = False
    ) -> Iterator[Log]:
        """Lazily, so that a caller who stops early spares the other blocks.

        If the node keeps past state, ranges over which `marker` is unchanged are skipped.
        """
        order = -1 if backwards else 1
        ranges, new_from = [(first, last)], last - MOST_BLOCKS_BEHIND
        while ranges:
            first, last = ranges.pop()
            try:
                if marker and marker(first - 1) == marker(last):
                    continue
            except (RpcError, BadInputError):  # Some answer as if there were no contract then.
                marker = None
            if (logs := self.at_once(first, last, may_be_new=last >= new_from)) is not None:
                yield from logs[::order]
                continue
            span = last - first + 1
            part = span // 2 if marker else min(self._limit.allows(span), span - 1)
            cut = last + 1 - part if backwards else first + part
            ranges += [(cut, last), (first, cut - 1)][::order]

    def _get(self, wanted: dict[str, Any], may_be_new: bool) -> list[Log]:
        if not may_be_new or self._rpc.is_development:
            return list(self._rpc.call("eth_getLogs", wanted))
        # Some nodes cut a range off at their own head, and say nothing. A batch goes to one server.
        last = Request("eth_getBlockByNumber", [wanted["toBlock"], False])
        for _ in self._rpc.while_lagging():
            block, logs = self._rpc.batch([last, Request("eth_getLogs", [wanted])])
            if block:
                return list(logs)
        raise UnreachableError(f"the chain at {self._rpc.host} lacks a block that it has named")
