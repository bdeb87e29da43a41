"""Directions that are written as points of the compass."""

import polars as pl

from fedsense.data.quantities.quantity_words import COMPASS, NO_DIRECTION

_DEGREES = {point: 22.5 * at for points in COMPASS for at, point in enumerate(points.split())}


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
