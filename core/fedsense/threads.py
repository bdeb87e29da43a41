"""Work side by side. NumPy, torch and the hashes let go of the interpreter while they run."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Memory bandwidth gives out before cores do.
_THREADS = min(os.cpu_count() or 1, 4)


def side_by_side(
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
