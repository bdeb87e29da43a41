"""The transform and scaler that bring everyone's readings into the same range."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Categories, Examples
from fedsense.data.features import are_greyscale_images, column_names
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings
from fedsense.spec.published import Scale, Schema

# One wild reading must not throw a whole batch off.
LARGEST_SCALED = 20.0
LARGEST_LOG = 80.0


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
        names = column_names(data, data.categories)
        ranges = dict.fromkeys(set(names) - set(data.features), (-1.0, 1.0)) | data.ranges
        scale = declared_scale(names, data.model_copy(update={"ranges": ranges}))
        return Schema(shape=(data.window, len(names)), inputs=scale, categories=data.categories)
    readings = _transformed(reference, data)
    return Schema(
        shape=(reference.window, readings.shape[1]),
        # The columns of an image share one scale.
        inputs=fit_scale(readings.reshape(-1, 1) if are_greyscale_images(data) else readings),
        categories=reference.categories,
    )


def scaled_readings(examples: Examples, data: DataSettings, schema: Schema) -> NDArray[np.float32]:
    shape = (examples.window, examples.readings.shape[1])
    if shape != schema.shape:
        raise BadInputError(f"the data's examples have shape {shape}; the task's is {schema.shape}")
    centre = np.array(schema.inputs.centre, np.float32)
    spread = np.array(schema.inputs.spread, np.float32)
    scaled: NDArray[np.float32] = (_transformed(examples, data) - centre) / spread
    return scaled.clip(-LARGEST_SCALED, LARGEST_SCALED, out=scaled)


def measured_columns(data: DataSettings, categories: Categories) -> list[bool]:
    """Categories and calendar terms are not measurements, so the transform passes them by."""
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
