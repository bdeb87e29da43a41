"""The transform and scaler that bring everyone's readings into the same range."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Categories, Examples
from fedsense.data.features import are_greyscale_images, column_names, wave_names
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings
from fedsense.spec.published import Scale, Schema

# One wild reading must not throw a whole batch off.
LARGEST_SCALED = 20.0
LARGEST_LOG = 80.0
# The limit for a column that the reference shows little of, unless the reference itself passes it.
_LARGEST_UNFAMILIAR = 3.0
# A column is sparse if one value fills this share of it, and nearly constant past the second.
_SPARSE, _CONSTANT = 0.9, 0.99
# A spread below this share of the mean, as in a day of air pressure, says little of other sites.
_NARROW = 0.01
# A sine or cosine passes from -1 to 1, however little of that the reference saw.
_LEAST_WAVE_SPREAD = 0.5


def transform(values: NDArray[Any], data: DataSettings) -> NDArray[Any]:
    if data.transform == "log1p":
        return np.asarray(np.sign(values) * np.log1p(np.abs(values)))
    return values


def untransform(values: NDArray[Any], data: DataSettings) -> NDArray[Any]:
    if data.transform == "log1p":
        return np.asarray(np.sign(values) * np.expm1(np.minimum(np.abs(values), LARGEST_LOG)))
    return values


def fit_scale(columns: NDArray[Any]) -> Scale:
    spread = np.nanstd(columns, axis=0, dtype=np.float64)
    centre = np.nanmean(columns, axis=0, dtype=np.float64)
    return Scale(centre=_rounded(centre), spread=_rounded(np.where(spread > 0, spread, 1.0)))


def fit_target_scale(values: NDArray[Any]) -> Scale:
    """For one column. If it is nearly constant, its few changes say nothing of others' sizes."""
    scale = fit_scale(values)
    if _usual_share(values[:, 0])[0] < _CONSTANT:
        return scale
    return scale.model_copy(update={"spread": (max(scale.spread[0], 1.0),)})


def _fit_columns(columns: NDArray[Any], names: Sequence[str], data: DataSettings) -> Scale:
    """No column that hardly varies in the reference may swamp the others at another site."""
    plain = fit_scale(columns)
    waves = {wave for name in (*data.features, *data.calendar) for wave in wave_names(name)}
    spreads, limits = list(plain.spread), [LARGEST_SCALED] * len(names)
    for at, (name, centre) in enumerate(zip(names, plain.centre, strict=True)):
        values = columns[~np.isnan(columns[:, at]), at].astype(np.float64)
        share, departure = _usual_share(values)
        if name in waves:
            spreads[at] = max(spreads[at], _LEAST_WAVE_SPREAD)
        elif share >= _SPARSE:
            spreads[at] = max(departure, 1.0) if share >= _CONSTANT else departure
        is_narrow = spreads[at] < _NARROW * abs(centre)
        # The target's own past is what a forecast needs most.
        if name != data.target and name not in waves and (share >= _SPARSE or is_narrow):
            farthest = np.abs(values - centre).max(initial=0) / spreads[at]
            limits[at] = min(max(_LARGEST_UNFAMILIAR, np.ceil(farthest)), LARGEST_SCALED)
    return Scale(centre=plain.centre, spread=_rounded(spreads), limit=_rounded(limits))


def _usual_share(values: NDArray[Any]) -> tuple[float, float]:
    """The share of values that equal the median, and the typical distance of the rest from it."""
    others = values - np.median(values) if len(values) else values
    others = others[others != 0].astype(np.float64)
    if not len(others):
        return 1.0, 0.0
    return 1 - len(others) / len(values), float(np.sqrt(np.mean(np.square(others))))


def declared_scale(names: Sequence[str], data: DataSettings) -> Scale:
    """Each declared range spans four spreads."""
    for name in names:
        low, high = data.ranges.get(name, (0, 0))
        if low >= high:
            raise BadInputError(
                f"a task without reference data needs data.ranges.{name} = [lowest, highest]. "
                "Or name a file of your own readings in data.reference"
            )
    low, high = transform(np.array([data.ranges[name] for name in names]), data).T
    return Scale(centre=_rounded((low + high) / 2), spread=_rounded((high - low) / 4))


def input_schema(data: DataSettings, reference: Examples | None) -> Schema:
    if reference is None:
        if not data.has_columns:
            raise BadInputError(f"a task on {data.format} files needs reference data")
        for name in data.features:
            if data.stated(name) == "category" and not data.categories.get(name):
                raise BadInputError(
                    f"a task without reference data needs data.categories.{name} = [its values]"
                )
        names = column_names(data, data.categories)
        ranges = dict.fromkeys(set(names) - set(data.features), (-1.0, 1.0)) | data.ranges
        scale = declared_scale(names, data.model_copy(update={"ranges": ranges}))
        return Schema(shape=(data.window, len(names)), inputs=scale, categories=data.categories)
    readings = _transformed(reference, data)
    names = column_names(data, reference.categories, reference.quantities)
    if data.has_columns and len(names) == readings.shape[1]:
        scale = _fit_columns(readings, names, data)
    else:
        # The columns of an image share one scale.
        scale = fit_scale(readings.reshape(-1, 1) if are_greyscale_images(data) else readings)
    shape = (reference.window, readings.shape[1])
    return Schema(shape=shape, inputs=scale, categories=reference.categories)


def scaled_readings(examples: Examples, data: DataSettings, schema: Schema) -> NDArray[np.float32]:
    shape = (examples.window, examples.readings.shape[1])
    if shape != schema.shape:
        raise BadInputError(f"the data's examples have shape {shape}; the task's is {schema.shape}")
    centre = np.array(schema.inputs.centre, np.float32)
    spread = np.array(schema.inputs.spread, np.float32)
    scaled: NDArray[np.float32] = (_transformed(examples, data) - centre) / spread
    limit = np.array(schema.inputs.limit or LARGEST_SCALED, np.float32)
    return scaled.clip(-limit, limit, out=scaled)


def measured_columns(data: DataSettings, categories: Categories) -> list[bool]:
    """The transform passes by categories, angles and calendar terms."""
    if not data.has_columns:
        return [True]
    return [name in data.features for name in column_names(data, categories)]


def _transformed(examples: Examples, data: DataSettings) -> NDArray[Any]:
    if data.transform == "none":
        return examples.readings
    measured = measured_columns(data, examples.categories)
    return np.where(measured, transform(examples.readings, data), examples.readings)


def _rounded(values: Any) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in values)
