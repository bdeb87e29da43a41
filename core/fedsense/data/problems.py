"""Faults of a sensor that its owner should hear of before training costs them reputation."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from fedsense.data.examples import Examples
from fedsense.data.features import column_names
from fedsense.data.grid import Values
from fedsense.spec.data import ColumnSummary, DataSettings, Summary
from fedsense.wire.records import Record

# How a reading in the task's unit would look in another: a factor, a shift, and what to say.
_MIX_UPS = (
    (1.8, 32.0, "in °F where the task has °C"),
    (1 / 1.8, -32 / 1.8, "in °C where the task has °F"),
    (1.0, 273.15, "in kelvin where the task has °C"),
    (1 / 33.864, 0.0, "in inHg where the task has hPa"),
    *((10.0**power, 0.0, f"{10**power:,} times too large") for power in (1, 2, 3, 6)),
    *((0.1**power, 0.0, f"{10**power:,} times too small") for power in (1, 2, 3, 6)),
)


class DataProblem(Record):
    kind: Literal["few", "stuck", "counter", "unit", "range", "category"]
    column: str | None
    message: str


def summarise(examples: Examples, data: DataSettings) -> Summary:
    """Of the reference, whole and in time order. Four digits are all that comparing needs."""
    return Summary(columns={name: _summary(values) for name, values in _numbers(examples, data)})


def coarsened(summary: Summary) -> Summary:
    """Fit to publish: to two digits of each column's span, so that it quotes no one reading."""
    columns = {}
    for name, own in summary.columns.items():
        digits = 1 - int(np.floor(np.log10(own.high - own.low or abs(own.median) or 1)))
        low, median, high = (round(figure, digits) for figure in (own.low, own.median, own.high))
        unchanged = round(own.unchanged, 2)
        columns[name] = ColumnSummary(low=low, median=median, high=high, unchanged=unchanged)
    return Summary(columns=columns)


def find_problems(
    examples: Examples, data: DataSettings, reference: Summary | None = None
) -> list[DataProblem]:
    """At most one for each column. Without a reference, only declared ranges are compared."""
    problems = []
    if len(examples) < data.min_windows:
        message = (
            f"There are {len(examples):,} usable windows, and training needs {data.min_windows:,}. "
            f"Each takes {data.window + data.horizon:,} steps in a row with no long gap."
        )
        if not data.has_columns:
            message = (
                f"There are {len(examples):,} images, and training needs {data.min_windows:,}."
            )
        problems.append(DataProblem(kind="few", column=None, message=message))
    for name, values in _numbers(examples, data):
        usual = reference.columns.get(name) if reference else None
        found = _stuck(values, usual, data) or _counter(values, usual) or _wrong_unit(values, usual)
        if found := found or _out_of_range(values, usual, data.ranges.get(name)):
            problems.append(DataProblem(kind=found[0], column=name, message=f"{name} {found[1]}"))
    return [*problems, *_unknown_categories(examples, data)]


_Fault = tuple[Literal["stuck", "counter", "unit", "range"], str] | None


def _numbers(examples: Examples, data: DataSettings) -> Iterator[tuple[str, Values]]:
    if not data.has_columns or not len(examples):
        return
    for at, name in enumerate(column_names(data, examples.categories, examples.quantities)):
        if name in data.features:
            values = examples.readings[:, at]
            yield name, values[~np.isnan(values)]
    if data.horizon and data.target and data.target not in data.features:
        yield data.target, examples.targets[:, 0]


def _summary(values: Values) -> ColumnSummary:
    repeats = np.count_nonzero(values[1:] == values[:-1]) / max(len(values) - 1, 1)
    figures = (*np.quantile(values, [0.01, 0.5, 0.99]), repeats)
    low, median, high, unchanged = (float(f"{figure:.4g}") for figure in figures)
    return ColumnSummary(low=low, median=median, high=high, unchanged=unchanged)


def _stuck(values: Values, usual: ColumnSummary | None, data: DataSettings) -> _Fault:
    # Rain is zero for weeks on end, and that is no fault.
    if len(values) < 24 or (usual and usual.unchanged > 0.8):
        return None
    changes = np.flatnonzero(np.diff(values, prepend=np.nan))
    runs = np.diff(changes, append=len(values))
    longest = values[changes[runs.argmax()]]
    share = runs[runs >= 24 / (1 - (usual.unchanged if usual else 0.5)) ** 2].sum() / len(values)
    if usual and usual.unchanged < 0.05:
        share = max(share, np.mean(values == longest) / 2)
    # Keeping still may be just what a label describes.
    if len(runs) > 1 and share < (0.2 if usual and data.horizon else 0.9):
        return None
    return "stuck", (
        f"looks stuck: it is {longest:g} in {np.mean(values == longest):.0%} of steps, up to "
        f"{runs.max():,} in a row. Check the sensor, or leave that time out."
    )


def _counter(values: Values, usual: ColumnSummary | None) -> _Fault:
    rises = np.diff(values)
    if not usual or len(values) < 48 or values[-1] <= usual.high:
        return None
    if np.count_nonzero(rises < 0) > len(rises) / 200 or np.mean(rises > 0) < 0.2:
        return None
    return "counter", "only ever rises. If it is a meter's running total, list it under counters."


def _wrong_unit(values: Values, usual: ColumnSummary | None) -> _Fault:
    if not usual or usual.high <= usual.low:
        return None
    own = _summary(values)
    span = usual.high - usual.low

    def fits(factor: float, shift: float) -> bool:
        is_central = (
            usual.low - span / 10 <= (own.median - shift) / factor <= usual.high + span / 10
        )
        return is_central and (own.high - own.low) / factor > span / 30

    if fits(1, 0):
        return None
    distances = {
        text: abs((own.median - shift) / factor - usual.median)
        for factor, shift, text in _MIX_UPS
        if fits(factor, shift)
        and (own.high - own.low) / factor < span * 5
        and (shift or own.median * usual.median >= 0)
    }
    if not distances:
        return None
    return "unit", (
        f"is typically {own.median:g}, where the reference has {usual.median:g}. It may be "
        f"{min(distances, key=distances.__getitem__)}: check its unit."
    )


def _out_of_range(
    values: Values, usual: ColumnSummary | None, declared: tuple[float, float] | None
) -> _Fault:
    if declared:
        (low, high), allowed = declared, 0.01
    elif usual and usual.high > usual.low:
        margin = 2 * (usual.high - usual.low)
        low, high, allowed = usual.low - margin, usual.high + margin, 0.02
    else:
        return None
    outside = values[(values < low) | (values > high)]
    if len(outside) <= allowed * len(values):
        return None
    return "range", (
        f"is outside {low:.4g} to {high:.4g} in {len(outside) / len(values):.0%} of steps, for "
        f"instance at {np.sort(outside)[len(outside) // 2]:g}. Check the sensor and its unit, or "
        "list the value under missing if it is a code."
    )


def _unknown_categories(examples: Examples, data: DataSettings) -> Iterator[DataProblem]:
    names = column_names(data, examples.categories, examples.quantities)
    for name, values in examples.categories.items() if len(examples) and data.has_columns else ():
        own = [names.index(f"{name}={value}") for value in values]
        share = np.mean(~examples.readings[examples.starts][:, own].any(axis=1))
        if share > 0.1:
            message = f"{name} is none of {', '.join(values)} in {share:.0%} of windows."
            yield DataProblem(kind="category", column=name, message=message)
