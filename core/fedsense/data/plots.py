"""Readings thinned to a few hundred points, for a chart."""

import math
from collections.abc import Callable

import numpy as np

from fedsense.data.examples import Examples, Floats, Indices
from fedsense.data.features import column_names
from fedsense.spec.data import DataSettings
from fedsense.wire.records import Record


class Plot(Record):
    """Means over equal spans. `x` is each span's start: a time, or else a row's number."""

    x: list[str] | list[int]
    series: dict[str, list[float | None]]


def plot(
    columns: dict[str, Floats], places: Indices, points: int, as_time: Callable[[int], str] | None
) -> Plot:
    first = int(places.min())
    width = (int(places.max()) - first) // min(points, len(places)) + 1
    spans = (places - first) // width
    series: dict[str, list[float | None]] = {}
    for name, values in columns.items():
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            means = np.bincount(spans, np.where(present, values, 0)) / np.bincount(spans, present)
        series[name] = [None if math.isnan(mean) else float(f"{mean:.6g}") for mean in means]
    starts = [first + span * width for span in range(int(spans.max()) + 1)]
    return Plot(x=[*map(as_time, starts)] if as_time else starts, series=series)


def plot_steps(examples: Examples, data: DataSettings, points: int = 400) -> Plot | None:
    """A table's features as the task gets them, in its units."""
    if not (origin := examples.provenance) or not len(examples.readings):
        return None
    names = column_names(data, examples.categories, examples.quantities)
    columns = {
        name: examples.readings[:, at] for at, name in enumerate(names) if name in data.features
    }
    if origin.clock is not None:
        return plot(columns, origin.clock, points, lambda time: str(np.datetime64(time, "us")))
    rows = np.arange(len(examples.readings)) if origin.lines is None else origin.lines
    return plot(columns, rows.astype(np.int64), points, None)
