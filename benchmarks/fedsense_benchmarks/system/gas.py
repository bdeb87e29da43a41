"""Gas for each participant and round, read from the chain's own blocks."""

from collections.abc import Callable
from itertools import pairwise
from statistics import fmean
from typing import Any

from fedsense_benchmarks.system.rounds import cycles
from fedsense_benchmarks.workloads import Workload
from fedsense_chain.rpc import Request, Rpc
from fedsense_client import Platform


def measure_gas(
    platform: Platform,
    workload: Workload,
    rounds: int,
    on_round: Callable[[int], None] = lambda done: None,
) -> dict[str, Any]:
    """Whatever is mined from one settlement to the next counts, so nobody else may use the chain.

    `once` is for the whole task: funding and publishing it, and the refund at its end.
    """
    chain = Rpc(platform.rpc_url, session=platform.http.session)

    def latest() -> int:
        return int(chain.call("eth_blockNumber"), 16)

    def block_of(transaction: str) -> int:
        return int(chain.call("eth_getTransactionReceipt", transaction)["blockNumber"], 16)

    def gas_between(after: int, last: int) -> int:
        numbers = range(after + 1, last + 1)
        blocks = chain.batch([Request("eth_getBlockByNumber", (hex(at), False)) for at in numbers])
        return sum(int(block["gasUsed"], 16) for block in blocks)

    start = latest()
    records = workload.run(platform, 1 + rounds, 2, on_round)
    ends = [block_of(records[0].transactions[0]) - 1]
    ends += [block_of(each.transactions[-1]) for each in records]
    first, *later = [gas_between(*blocks) for blocks in pairwise(ends)]
    return {
        "once": gas_between(start, ends[0]) + gas_between(ends[-1], latest()),
        "first_round_each": first / workload.agents,
        "later_rounds_each": fmean(later) / workload.agents,
        "transactions": fmean(len(each.transactions) for each in records[1:]),
        "accepted": cycles(records, warm_up=1)["accepted"],
    }
