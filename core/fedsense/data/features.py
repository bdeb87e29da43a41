"""The columns that a model sees: numbers, one-hot categories, angles and calendar terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Categories
from fedsense.data.quantities.inference import quantity_of
from fedsense.spec.data import CalendarTerm, DataSettings, Quantity

_DAY = 86_400_000_000
# Each cycle's length, and a microsecond at which it starts: 5 January 1970 was a Monday.
_CYCLES: dict[CalendarTerm, tuple[int, int]] = {
    "hour": (_DAY, 0),
    "weekday": (7 * _DAY, 4 * _DAY),
    "season": (31_556_952_000_000, 0),
}


def column_names(
    data: DataSettings,
    categories: Categories | None = None,
    quantities: Mapping[str, Quantity] | None = None,
) -> tuple[str, ...]:
    """The name of each column of `Examples.readings`. A plain number keeps its own.

    `quantities` are those of the examples, which a task needs only until it is published.
    """
    known = data.categories | (categories or {})
    names: list[str] = []
    for feature in data.features:
        if feature in known:
            names += [f"{feature}={value}" for value in known[feature]]
        elif ((quantities or {}).get(feature) or quantity_of(data, feature)) == "angle":
            names += wave_names(feature)
        else:
            names.append(feature)
    return (*names, *(name for term in data.calendar for name in wave_names(term)))


def wave_names(name: str) -> list[str]:
    return [f"sin({name})", f"cos({name})"]


def are_greyscale_images(data: DataSettings) -> bool:
    """By the format's name, as an auditor builds the model without the task's reader plug-in."""
    return data.format == "idx"


def one_hot(codes: NDArray[np.float32], size: int) -> list[NDArray[np.float32]]:
    """A code outside the list, a value that the reference never had, is all zeros."""
    return [(codes == code).astype(np.float32) for code in range(size)]


def calendar_after(
    terms: tuple[CalendarTerm, ...], columns: NDArray[np.float32], later: NDArray[np.int64]
) -> NDArray[np.float32]:
    """From each example's calendar columns, those so many microseconds later on the same clock."""
    lengths = np.array([_CYCLES[term][0] for term in terms])
    now = np.arctan2(columns[:, None, 0::2], columns[:, None, 1::2], dtype=np.float64)
    angles = now + 2 * np.pi * later[:, None] / lengths
    pairs = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return pairs.reshape(len(columns), len(later), 2 * len(terms)).astype(np.float32)


def calendar_waves(term: CalendarTerm, clock: NDArray[np.int64]) -> list[NDArray[np.float32]]:
    length, start = _CYCLES[term]
    return waves((clock - start) % length, length)


def waves(angles: NDArray[Any], turn: float) -> list[NDArray[np.float32]]:
    """The sine and cosine, which make no jump where a turn ends."""
    angle = np.multiply(angles, 2 * np.pi / turn, dtype=np.float64)
    # Rounded, because the last bit of a sine differs between processors.
    return [wave(angle).round(6).astype(np.float32) for wave in (np.sin, np.cos)]
