"""Directions, for which a full turn changes nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from fedsense.data.examples import Floats
from fedsense.data.quantity_words import COMPASS, NO_DIRECTION

_DEGREES = {point: 22.5 * at for points in COMPASS for at, point in enumerate(points.split())}


def shortest(change: Any, turn: float) -> Any:
    """The same change of direction, by the shorter way round. It is an array or a tensor."""
    return change - turn * (change / turn).round()


def circular_mean(angles: Floats, turn: float, mean: Callable[[Floats], Floats]) -> Floats:
    """From 0 up to a turn. Directions that cancel out have no mean."""
    radians = angles * (2 * np.pi / turn)
    east, north = mean(np.sin(radians)), mean(np.cos(radians))
    # Rounded, so that north is 0 on every processor, and never just under a turn.
    share = (np.arctan2(east, north) / (2 * np.pi)).round(12) % 1
    share[share > 1 - 1e-7] = 0
    return np.where(np.hypot(east, north) > 1e-6, share * turn, np.nan)


def compass_degrees(cells: pl.Series) -> pl.Series | None:
    """If a column holds points of the compass, such as "NNE" or "South-West"."""
    written = cells.cast(pl.String).drop_nulls().unique()
    points = written.str.to_uppercase().str.replace_many(
        ["NORTH", "SOUTH", "EAST", "WEST", " ", "-"], ["N", "S", "E", "W", "", ""]
    )
    degrees = points.replace_strict(_DEGREES, default=None, return_dtype=pl.Float64)
    if not degrees.count() or not points.filter(degrees.is_null()).is_in(["", *NO_DIRECTION]).all():
        return None
    return cells.cast(pl.String).replace_strict(written, degrees, default=None)
