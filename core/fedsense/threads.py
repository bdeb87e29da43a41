"""Work side by side. NumPy, torch and the hashes let go of the interpreter while they run."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Memory bandwidth gives out before cores do.
_THREADS = min(os.cpu_count() or 1, 4)


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item], *, worthwhile: bool = True
) -> list[Result]:
    """Results in the order of the items. Small jobs lose more to threads than they gain."""
    if not worthwhile:
        return [work(item) for item in items]
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(work, items))


def expect_many_threads() -> None:
    """Each thread that wants the interpreter wakes at every switch interval to ask for it.

    With hundreds of them, the default 5 ms leaves a small machine no time for anything else.
    """
    sys.setswitchinterval(0.1)


class GroupCommit(Generic[Item, Result]):
    """Lets one thread at a time do `work`, for all the items that are waiting by then.

    `work` gives each item's result, or the error that its caller is to get.
    """

    def __init__(
        self, work: Callable[[list[Item]], Sequence[Result | Exception]], most: int
    ) -> None:
        self._work, self._most = work, most
        self._waiting = deque[tuple[Item, list[Result | Exception]]]()
        self._lock = threading.Lock()

    def __call__(self, item: Item) -> Result:
        outcome: list[Result | Exception] = []
        self._waiting.append((item, outcome))
        with self._lock:
            while not outcome:
                self._let_through()
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def _let_through(self) -> None:
        batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), self._most))]
        try:
            results = self._work([item for item, _ in batch])
        except Exception as error:
            results = [error] * len(batch)
        for (_, outcome), result in zip(batch, results, strict=True):
            outcome.append(result)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so each new array would fault in its pages.

    Once it has seen a block freed, it keeps those up to that size, which may be 32 MB at most.
    """
    bytes(31 << 20)
