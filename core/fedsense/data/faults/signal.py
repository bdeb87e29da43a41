"""One column's readings in time order, and what a task publishes of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Indices, Mask
from fedsense.data.grid import Values
from fedsense.spec.data import ColumnSummary

DAY = 86_400_000_000
# Percentiles of more readings than this are taken from an even sample.
_MOST_SORTED = 100_000
# A month's level is published only if it stands for this many days and readings.
_FEWEST_DAYS, _FEWEST_READINGS = 7, 100


@dataclass(frozen=True, eq=False)
class Signal:
    """The steps that have a value. Without a known step, 24 of them count as a day."""

    values: Values
    # Where each value is among the file's steps.
    rows: Indices
    # Microseconds, for each of the file's steps.
    times: Indices
    step: int
    has_dates: bool

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: slice | Mask) -> Self:
        return replace(self, values=self.values[which], rows=self.rows[which])

    @property
    def days(self) -> float:
        """Of readings, so gaps do not count."""
        return len(self) * self.step / DAY

    @cached_property
    def sample(self) -> Values:
        # An odd stride does not keep to one time of day.
        return self.values[:: len(self) // _MOST_SORTED | 1]

    @cached_property
    def level(self) -> float:
        """The 90th percentile of the size of what is not zero, so nights and dry days leave it."""
        sizes = np.abs(self.sample[self.sample != 0])
        return float(np.quantile(sizes, 0.9)) if len(sizes) else 0.0

    @cached_property
    def usual(self) -> tuple[float, float]:
        """The 10th and 90th percentile."""
        low, high = np.quantile(self.sample, [0.1, 0.9])
        return float(low), float(high)

    @cached_property
    def months(self) -> NDArray[np.int64]:
        """Of each value, from 1 to 12."""
        days = self.times[self.rows] // DAY
        calendar = np.arange(days.min(), days.max() + 1).astype("datetime64[D]")
        months = calendar.astype("datetime64[M]").astype(np.int64) % 12 + 1
        return np.asarray(months[days - days.min()])


def runs(values: Values | Mask) -> tuple[Indices, Indices]:
    """Where each run of equal values starts, and its length."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    return starts, np.diff(starts, append=len(values))


def stretches(mask: Mask) -> list[slice]:
    starts, lengths = runs(mask)
    kept = mask[starts]
    return [slice(at, at + size) for at, size in zip(starts[kept], lengths[kept], strict=True)]


def summary_of(signal: Signal) -> ColumnSummary:
    changes = np.diff(signal.values)
    moves = np.count_nonzero(changes)
    figures = (*np.quantile(signal.values, [0.01, 0.5, 0.99]), 1 - moves / max(len(changes), 1))
    low, median, high, unchanged = (float(f"{figure:.4g}") for figure in figures)
    months = {}
    for month in range(1, 13) if signal.has_dates else ():
        own = signal[signal.months == month]
        if own.days >= _FEWEST_DAYS and len(own) >= _FEWEST_READINGS:
            months[month] = own.usual[1]
    falls = round(np.count_nonzero(changes < 0) / moves, 1) if moves >= _FEWEST_READINGS else None
    return ColumnSummary(
        low=low, median=median, high=high, unchanged=unchanged, months=months, falls=falls
    )
