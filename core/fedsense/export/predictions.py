"""From a file of readings to a table of predictions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.data.examples import Examples, Origin
from fedsense.data.features import calendar_after, waves
from fedsense.data.loading import load_inputs
from fedsense.data.quantities.inference import full_turn
from fedsense.errors import BadInputError
from fedsense.kinds import CustomOutputs
from fedsense.kinds.classify import Classify
from fedsense.limits import LIMITS
from fedsense.spec.data import MOST_STEPS_AHEAD, DataSettings, ReadOptions
from fedsense.training.problem import Problem

_VALUES_PER_BATCH = 1 << 22


def predict(
    problem: Problem,
    module: nn.Module,
    path: Path,
    options: ReadOptions,
    steps: int | None,
    *,
    latest: bool,
) -> pl.DataFrame:
    data = problem.settings.data
    _check_steps(data, steps)
    # A stride would pass over the newest window, which is the one that people want a forecast from.
    reading = data.model_copy(update={"stride": 1}) if data.horizon or latest else data
    examples = load_inputs(path, reading, options, categories=problem.schema.categories)
    if not len(examples):
        raise BadInputError(
            f"{path} has no run of {data.window:,} steps with a reading of each of "
            f"{', '.join(data.measured if data.horizon else data.features)}, which the model needs"
        )
    if latest:
        examples = examples.take(_last_of_each_group(examples))
    if isinstance(problem.kind, CustomOutputs):
        return problem.kind.table(module, examples)
    # Labels and forecasts have tables of different columns, and both are laid out in this file.
    if isinstance(problem.kind, Classify):
        outputs = _outputs(problem, module, examples)
        return _places(examples, 1, "time").with_columns(
            prediction=pl.Series(problem.kind.predictions(outputs, examples)),
            confidence=_figures(problem.kind.confidence(outputs).numpy()),
        )

    steps = steps or data.horizon
    LIMITS.enforce("data_bytes", 40 * len(examples) * steps, "the table of predictions")
    size = max(_VALUES_PER_BATCH // (data.window * examples.readings.shape[1]), 1)
    batches = [examples]
    if steps > data.horizon:
        batches = [examples.take(slice(at, at + size)) for at in range(0, len(examples), size)]
    values = np.concatenate([_forecast(problem, module, batch, steps) for batch in batches])
    return _forecast_table(examples, values)


def _check_steps(data: DataSettings, steps: int | None) -> None:
    if steps is None:
        return
    if not data.horizon:
        raise BadInputError("this model labels what it sees, so it has no steps ahead")
    if not 1 <= steps <= MOST_STEPS_AHEAD:
        raise BadInputError(f"steps must be from 1 to {MOST_STEPS_AHEAD:,}")
    others = ", ".join(name for name in data.features if name != data.target) or "its inputs"
    if steps > data.horizon and data.features != (data.target,):
        raise BadInputError(
            f"this model forecasts {data.target} up to step {data.horizon}. Going on to step "
            f"{steps} would take the future of {others}, which it does not forecast: "
            f"train one with data.horizon = {steps}"
        )


@torch.no_grad()
def _outputs(problem: Problem, module: nn.Module, examples: Examples) -> Tensor:
    return torch.cat([module(inputs) for inputs in problem.kind.dataset(examples).passes()])


def _forecast(problem: Problem, module: nn.Module, examples: Examples, steps: int) -> NDArray[Any]:
    """Past the horizon, the model takes its own forecasts for readings."""
    data = problem.settings.data
    parts = [problem.kind.predictions(_outputs(problem, module, examples), examples)]
    while len(parts) * data.horizon < steps:
        examples = _rolled(examples, parts[-1].astype(np.float32), data)
        parts.append(problem.kind.predictions(_outputs(problem, module, examples), examples))
    return np.concatenate(parts, axis=1)[:, :steps]


def _rolled(examples: Examples, forecast: NDArray[np.float32], data: DataSettings) -> Examples:
    windows = examples.inputs()
    step = examples.origin.step if examples.origin else 0
    later = step * np.arange(1, 1 + data.horizon)
    turn = full_turn(data, data.target or "")
    own = np.stack(waves(forecast, turn) if turn else [forecast], axis=2)
    calendar = calendar_after(data.calendar, windows[:, -1, own.shape[2] :], later)
    future = np.concatenate([own, calendar], axis=2)
    windows = np.concatenate([windows, future], axis=1)[:, -data.window :]
    return replace(
        examples,
        readings=windows.reshape(-1, windows.shape[2]),
        starts=np.arange(len(windows)) * data.window,
        targets=forecast[:, -1:],
    )


def _last_of_each_group(examples: Examples) -> NDArray[np.int64]:
    last = np.arange(len(examples)) == len(examples) - 1
    for names in examples.origin.groups.values() if examples.origin else ():
        last[:-1] |= names[1:] != names[:-1]
    return np.flatnonzero(last)


def _forecast_table(examples: Examples, values: NDArray[Any]) -> pl.DataFrame:
    count, steps = values.shape
    origin = examples.origin or Origin()
    ahead = np.tile(np.arange(1, 1 + steps), count)
    table = _places(examples, steps, "from").with_columns(ahead=pl.Series(ahead))
    if examples.times is not None and origin.step:
        later = (ahead * origin.step).astype("timedelta64[us]")
        table = table.with_columns(time=_times(np.repeat(examples.times, steps) + later, origin))
    factor, shift = origin.conversion
    table = table.with_columns(prediction=_figures((values.ravel() - shift) / factor))
    return table.with_columns(unit=pl.lit(origin.unit)) if origin.unit else table


def _figures(values: NDArray[Any]) -> pl.Series:
    """With no more digits than the model's 32-bit arithmetic gives."""
    return pl.Series(values, dtype=pl.Float64).round_sig_figs(7)


def _places(examples: Examples, copies: int, time_name: str) -> pl.DataFrame:
    """Where each window ends: its group, and its time, line or number."""
    origin = examples.origin or Origin()
    columns: dict[str, Any] = dict(origin.groups)
    if examples.times is not None:
        columns[time_name] = _times(examples.times, origin)
    elif origin.lines is not None:
        columns["line"] = origin.lines
    else:
        columns["example"] = np.arange(1, 1 + len(examples))
    return pl.DataFrame(columns)[np.repeat(np.arange(len(examples)), copies)]


def _times(times: NDArray[Any], origin: Origin) -> pl.Series:
    if origin.is_elapsed:
        return pl.Series(times.astype(np.int64) / 1e6)
    moments = pl.Series(times)
    return moments.dt.convert_time_zone(origin.zone) if origin.zone else moments
