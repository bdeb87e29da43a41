"""Examples in the data's own units: windows onto one matrix of readings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedsense.spec.data import Quantity, ReadOptions

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.floating[Any]]
Categories = dict[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Origin:
    """How examples relate to their file, so that predictions can be given in its terms."""

    # For each example: the names of its group and recording, and without times its last line.
    groups: dict[str, NDArray[Any]] = field(default_factory=dict)
    lines: Indices | None = None
    # Microseconds in one step.
    step: int = 0
    is_elapsed: bool = False
    zone: str | None = None
    # The target's unit in the file, and the factor and shift that turned it into the task's.
    unit: str | None = None
    conversion: tuple[float, float] = (1.0, 0.0)

    def take(self, indices: Indices | Mask | slice) -> Self:
        groups = {name: values[indices] for name, values in self.groups.items()}
        return replace(
            self, groups=groups, lines=None if self.lines is None else self.lines[indices]
        )


@dataclass(frozen=True, eq=False)
class Provenance:
    """How the readings came from their file, so that a fault can be told in its terms."""

    options: ReadOptions
    # For each row of readings: microseconds on the local clock, or without times its line.
    clock: Indices | None = None
    lines: Indices | None = None
    step: int = 0
    is_elapsed: bool = False
    # Each column's unit in the file, and the factor and shift that turned it into the task's.
    units: dict[str, tuple[str | None, tuple[float, float]]] = field(default_factory=dict)

    def take(self, rows: Indices | Mask) -> Self:
        clock, lines = (None if own is None else own[rows] for own in (self.clock, self.lines))
        return replace(self, clock=clock, lines=lines)


@dataclass(frozen=True, eq=False)
class Examples:
    """Example `i` is `readings[starts[i] : starts[i] + window]`, so overlapping costs nothing.

    An image is a window whose steps are its rows of pixels.
    """

    readings: NDArray[np.float32]
    starts: Indices
    window: int
    # Forecasts: float32 [examples, 1 + horizon], the target's last known value and then its
    # future. Labels: strings [examples].
    targets: NDArray[Any]
    # The time of each window's last step, as datetime64, where the data has times.
    times: NDArray[np.datetime64] | None = None
    # The values of each feature that is a category, in the order of its one-hot columns.
    categories: Categories = field(default_factory=dict)
    # Only where the examples were read for prediction.
    origin: Origin | None = None
    # What the reader assumed or left out, in plain words.
    notes: tuple[str, ...] = ()
    # What each of the task's columns was taken for, and its unit where the file's was kept.
    quantities: dict[str, Quantity] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    # Only for a table, while `readings` are as they were read.
    provenance: Provenance | None = None

    def __len__(self) -> int:
        return len(self.starts)

    def inputs(self, indices: Indices | slice = slice(None)) -> NDArray[np.float32]:
        """[examples, window, columns]"""
        rows: Indices = self.starts[indices, None] + np.arange(self.window)
        return self.readings[rows]

    def take(self, indices: Indices | slice) -> Self:
        return replace(
            self,
            starts=self.starts[indices],
            targets=self.targets[indices],
            times=None if self.times is None else self.times[indices],
            origin=self.origin and self.origin.take(indices),
        )

    def compact(self) -> Self:
        """Without the readings that no example uses."""
        used, starts = np.unique(self.starts[:, None] + np.arange(self.window), return_inverse=True)
        starts = starts.reshape(-1, self.window)[:, 0]
        return replace(self, readings=self.readings[used], starts=starts, provenance=None)


def concatenate(parts: Sequence[Examples]) -> Examples:
    offsets = np.cumsum([0, *(len(part.readings) for part in parts[:-1])])
    times = [part.times for part in parts if part.times is not None]
    return replace(
        parts[0],
        readings=np.concatenate([part.readings for part in parts]),
        starts=np.concatenate([part.starts + at for part, at in zip(parts, offsets, strict=True)]),
        targets=np.concatenate([part.targets for part in parts]),
        times=np.concatenate(times) if len(times) == len(parts) else None,
        origin=None,
        provenance=None,
    )
