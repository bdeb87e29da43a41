"""Loading a large CSV file, beside polars alone."""

import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from fedsense.data.loading import FORMATS, load_examples
from fedsense.spec.data import DataSettings

_TASK = DataSettings(time=("time",), step=10, features=("a", "b", "c"), target="a", window=10)
_FORMAT = "%Y-%m-%d %H:%M:%S"
_DAY_FIRST = "%d/%m/%Y %H:%M:%S"
_DATES = pl.col("time").str.to_datetime(_FORMAT, cache=False)
# For each way of writing the file: polars' options for it, and how polars then parses its times.
_FORMS: dict[str, tuple[dict[str, Any], pl.Expr]] = {
    "plain": ({}, _DATES),
    "decimal-comma": ({"separator": ";", "decimal_comma": True}, _DATES),
    "epoch": ({}, pl.from_epoch("time")),
    "day-first": ({}, pl.col("time").str.to_datetime(_DAY_FIRST, cache=False)),
}
_READERS: dict[str, Callable[[Path, dict[str, Any], pl.Expr], object]] = {
    "fedsense": lambda path, *_: load_examples(path, _TASK),
    "polars": lambda path, csv, times: pl.read_csv(path, **csv).with_columns(times),
    "polars_guessing_times": lambda path, csv, _: pl.read_csv(path, **csv, try_parse_dates=True),
    "polars_without_times": lambda path, csv, _: pl.read_csv(path, **csv),
}


def measure_loading(rows: int, repeats: int, forms: Sequence[str] = ()) -> dict[str, Any]:
    """Each of `forms`, or else all of them, with their ratios of CPU time side by side."""
    found = {form: _measure_form(rows, repeats, form) for form in forms or _FORMS}
    ratios = {form: own["cpu_ratio"] for form, own in found.items()}
    return {"rows": rows, **found, "cpu_ratios": ratios}


def _measure_form(rows: int, repeats: int, form: str) -> dict[str, Any]:
    """From a file to every window, against polars reading it and parsing its times as told.

    Each figure is the best of `repeats` fresh processes. `growth` compares the cost of a row with
    that in a file a quarter as long, so 1 is linear.
    """
    quarter, full = (_measure(size, repeats, form) for size in (rows // 4, rows))
    ours = full["fedsense"]
    return {
        **full,
        "ratio": ours["seconds"] / full["polars"]["seconds"],
        "cpu_ratio": ours["cpu_seconds"] / full["polars"]["cpu_seconds"],
        "growth": {name: ours[name] / (4 * quarter["fedsense"][name]) for name in ours},
    }


def _measure(rows: int, repeats: int, form: str) -> dict[str, dict[str, float]]:
    runs: dict[str, list[dict[str, float]]] = {reader: [] for reader in _READERS}
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, "readings.csv")
        pool.submit(_write, path, rows, form).result()
        for reader in [*_READERS] * repeats:
            runs[reader].append(pool.submit(_run, reader, path, form).result())
    return {
        reader: {name: min(run[name] for run in own) for name in own[0]}
        for reader, own in runs.items()
    }


def _write(path: Path, rows: int, form: str) -> None:
    random = np.random.default_rng(0)
    times = np.datetime64("2020-01-01", "us") + np.arange(rows) * np.timedelta64(10, "s")
    values = {name: random.normal(20, 5, rows).round(2) for name in _TASK.features}
    frame = pl.DataFrame({"time": times, **values})
    if form == "epoch":
        frame = frame.with_columns(pl.col("time").dt.epoch("s"))
    frame.write_csv(
        path, datetime_format=_DAY_FIRST if form == "day-first" else _FORMAT, **_FORMS[form][0]
    )


def _run(reader: str, path: Path, form: str) -> dict[str, float]:
    FORMATS.build(_TASK.format)  # imports are not part of loading
    memory, cpu, start = _peak_megabytes(), time.process_time(), time.perf_counter()
    _READERS[reader](path, *_FORMS[form])
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu,
        "megabytes": _peak_megabytes() - memory,
    }


def _peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6
