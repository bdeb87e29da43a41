"""Asking two homes for the same things in turn."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median
from time import perf_counter

from fedsense_benchmarks.response_times.homes import Size, sample_home
from fedsense_platform.settings import Settings

# Given a home, what fetches a page there, or runs a command, by its name.
Asker = Callable[[Settings], AbstractContextManager[Callable[[str], object]]]

_SMALL = Size(10, 20)


def compare(
    names: Sequence[str], asker: Asker, folder: Path, large: Size, repeats: int
) -> list[dict[str, str | float]]:
    """Median milliseconds, and those of the first time in the large home."""
    with (
        sample_home(folder, _SMALL) as small_home,
        sample_home(folder, large) as large_home,
        asker(small_home) as ask_small,
        asker(large_home) as ask_large,
    ):
        found: list[dict[str, str | float]] = []
        for name in names:
            pairs = [(_ms(ask_small, name), _ms(ask_large, name)) for _ in range(repeats)]
            little, big = map(median, zip(*pairs, strict=True))
            found.append(
                {"name": name, "small_ms": little, "large_ms": big, "first_ms": pairs[0][1]}
            )
        return found


def _ms(ask: Callable[[str], object], name: str) -> float:
    started = perf_counter()
    ask(name)
    return 1000 * (perf_counter() - started)
