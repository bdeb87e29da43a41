"""The columns that a model sees: numbers, one-hot categories and calendar terms."""

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Categories
from fedsense.spec.data import CalendarTerm, DataSettings

_DAY = 86_400_000_000
# Each cycle's length, and a microsecond at which it starts: 5 January 1970 was a Monday.
_CYCLES: dict[CalendarTerm, tuple[int, int]] = {
    "hour": (_DAY, 0),
    "weekday": (7 * _DAY, 4 * _DAY),
    "season": (31_556_952_000_000, 0),
}


def column_names(data: DataSettings, categories: Categories | None = None) -> tuple[str, ...]:
    """The name of each column of `Examples.readings`. A plain number keeps its own."""
    known = data.categories | (categories or {})
    names: list[str] = []
    for feature in data.features:
        names += (
            [f"{feature}={value}" for value in known[feature]] if feature in known else [feature]
        )
    return (*names, *(f"{wave}({term})" for term in data.calendar for wave in ("sin", "cos")))


def are_greyscale_images(data: DataSettings) -> bool:
    """By the format's name, as an auditor builds the model without the task's reader plug-in."""
    return data.format == "idx"


def one_hot(codes: NDArray[np.float32], size: int) -> list[NDArray[np.float32]]:
    """A code outside the list, a value that the reference never had, is all zeros."""
    return [(codes == code).astype(np.float32) for code in range(size)]


def calendar_after(
    terms: tuple[CalendarTerm, ...], waves: NDArray[np.float32], later: NDArray[np.int64]
) -> NDArray[np.float32]:
    """From each example's calendar columns, those so many microseconds later on the same clock."""
    lengths = np.array([_CYCLES[term][0] for term in terms])
    now = np.arctan2(waves[:, None, 0::2], waves[:, None, 1::2], dtype=np.float64)
    angles = now + 2 * np.pi * later[:, None] / lengths
    pairs = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return pairs.reshape(len(waves), len(later), 2 * len(terms)).astype(np.float32)


def calendar_waves(term: CalendarTerm, clock: NDArray[np.int64]) -> list[NDArray[np.float32]]:
    length, start = _CYCLES[term]
    angle = (clock - start) % length * (2 * np.pi / length)
    # Rounded, because the last bit of a sine differs between processors.
    return [wave(angle).round(6).astype(np.float32) for wave in (np.sin, np.cos)]
