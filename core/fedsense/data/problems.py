"""Faults of a sensor that its owner should hear of before training costs them reputation."""

from collections.abc import Iterator

import numpy as np

from fedsense.data.advice import DataProblem
from fedsense.data.examples import Examples
from fedsense.data.faults.column import ColumnCheck
from fedsense.data.faults.remedies import spans_of, when
from fedsense.data.faults.signal import DAY, Signal, runs, summary_of
from fedsense.data.features import column_names
from fedsense.spec.data import ColumnSummary, DataSettings, ReadOptions, Summary

__all__ = ["DataProblem", "coarsened", "find_problems", "summarise"]

_SILENT_DAYS = 7


def summarise(examples: Examples, data: DataSettings) -> Summary:
    """Of the reference, whole and in time order. Four digits are all that comparing needs."""
    signals = _signals(examples, data)
    return Summary(columns={name: summary_of(_present(signal)) for name, signal in signals})


def coarsened(summary: Summary) -> Summary:
    """Fit to publish: to two digits of each column's span, so that it quotes no one reading."""
    columns = {}
    for name, own in summary.columns.items():
        digits = 1 - int(np.floor(np.log10(own.high - own.low or abs(own.median) or 1)))
        columns[name] = ColumnSummary(
            low=round(own.low, digits),
            median=round(own.median, digits),
            high=round(own.high, digits),
            unchanged=round(own.unchanged, 2),
            months={month: round(level, digits) for month, level in own.months.items()},
            falls=own.falls,
        )
    return Summary(columns=columns)


def find_problems(
    examples: Examples, data: DataSettings, reference: Summary | None = None
) -> list[DataProblem]:
    """Without a reference, only stuck and silent columns and declared ranges are found."""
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
    options = examples.provenance.options if examples.provenance else ReadOptions()
    # The owner knows of the gaps that their own corrections leave.
    corrected = {*options.keep, *options.codes}
    for name, signal in _signals(examples, data):
        if name not in corrected:
            problems += _silent(name, signal, examples)
        if len(present := _present(signal)):
            usual = reference.columns.get(name) if reference else None
            check = ColumnCheck(name, present, data, usual, examples.provenance)
            problems += check.problems(may_be_still=_may_be_still(examples, signal))
    return [*problems, *_unknown_categories(examples, data)]


def _signals(examples: Examples, data: DataSettings) -> Iterator[tuple[str, Signal]]:
    """With NaN where a step has no value."""
    if not data.has_columns or not len(examples.readings):
        return
    origin, rows = examples.provenance, np.arange(len(examples.readings))
    if origin and origin.clock is not None:
        times, step, has_dates = origin.clock, origin.step, not origin.is_elapsed
    else:
        step, has_dates = round((data.step or 0) * 1e6) or DAY // 24, False
        times = rows * step
    for at, name in enumerate(column_names(data, examples.categories, examples.quantities)):
        if name in data.features:
            values = np.ascontiguousarray(examples.readings[:, at])
            yield name, Signal(values, rows, times, step, has_dates)
    is_apart = data.target not in data.features and len(examples)
    if (
        data.horizon
        and data.target
        and is_apart
        and examples.quantities.get(data.target) != "angle"
    ):
        ends = examples.starts + examples.window - 1
        yield data.target, Signal(examples.targets[:, 0], ends, times, step, has_dates)


def _present(signal: Signal) -> Signal:
    is_missing = np.isnan(signal.values)
    return signal[~is_missing] if is_missing.any() else signal


def _may_be_still(examples: Examples, signal: Signal) -> bool:
    """Someone who sits reads a thousandth of someone who runs."""
    return examples.targets.dtype.kind == "U" and not signal.has_dates


def _silent(name: str, signal: Signal, examples: Examples) -> Iterator[DataProblem]:
    """A column that stopped for good, or for most of the file, while the rows went on."""
    _, lengths = runs(is_missing := np.isnan(signal.values))
    found = is_missing & np.repeat(lengths * signal.step >= _SILENT_DAYS * DAY, lengths)
    if found[-1] or found.mean() >= 0.5:
        spans = spans_of(signal, found, examples.provenance)
        message = f"{name} has no readings {when(spans, found)}, so those steps are not used."
        yield DataProblem(kind="dead", column=name, message=message, spans=spans)


def _unknown_categories(examples: Examples, data: DataSettings) -> Iterator[DataProblem]:
    names = column_names(data, examples.categories, examples.quantities)
    for name, values in examples.categories.items() if len(examples) and data.has_columns else ():
        own = [names.index(f"{name}={value}") for value in values]
        share = np.mean(~examples.readings[examples.starts][:, own].any(axis=1))
        if share > 0.1:
            message = f"{name} is none of {', '.join(values)} in {share:.0%} of windows."
            yield DataProblem(kind="category", column=name, message=message)
