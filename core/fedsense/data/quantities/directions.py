"""Directions as files give them: points of the compass, radians with no unit, and codes."""

import numpy as np
import polars as pl

from fedsense.data.examples import Floats
from fedsense.data.files.table import Table
from fedsense.data.quantities.inference import turn_in
from fedsense.data.quantities.quantity_words import COMPASS, NO_DIRECTION
from fedsense.data.questions import AmbiguousInputError, quoted

# So many different directions in degrees do not all lie within 6.3 of north.
_FEWEST_DIRECTIONS, _MOST_RADIANS = 8, 6.3
_LANGUAGES = [{point: 22.5 * at for at, point in enumerate(own.split())} for own in COMPASS]


def compass_degrees(cells: pl.Series) -> pl.Series | None:
    """If a column holds points of the compass, such as "NNE" or "South-West".

    "O" is east in German and west in French, so the other points must tell the language.
    """
    written = cells.cast(pl.String).drop_nulls().unique()
    points = written.str.to_uppercase().str.replace_many(
        ["NORTH", "SOUTH", "EAST", "WEST", " ", "-"], ["N", "S", "E", "W", "", ""]
    )
    named = set(points) - {"", *NO_DIRECTION}
    meanings = {tuple(map(own.get, points)) for own in _LANGUAGES if named <= own.keys()}
    if not named or len(meanings) != 1:
        return None
    degrees = pl.Series(meanings.pop(), dtype=pl.Float64)
    return cells.cast(pl.String).replace_strict(written, degrees, default=None)


def check_angle_unit(table: Table, name: str, values: Floats, want: str | None) -> None:
    """For a column without a unit, which is otherwise taken to have the task's."""
    farthest = np.fmax.reduce(np.abs(values))
    if turn_in(want) == 360:
        is_other = farthest <= _MOST_RADIANS and len(np.unique(values)) >= _FEWEST_DIRECTIONS
    else:
        is_other = farthest > 10 * _MOST_RADIANS
    if is_other:
        raise AmbiguousInputError(
            f"{table.name}: {quoted(name)} has no unit. Is it in radians or in degrees?",
            f"units.{name}",
            ["rad", "°"] if farthest <= _MOST_RADIANS else ["°", "rad"],
        )


def without_codes(table: Table, name: str, values: Floats, unit: str | None) -> Floats:
    """Such as 990 for a variable wind. What winds up turn after turn, as a nacelle does, stays."""
    turns = np.abs(values) / turn_in(unit)
    is_code = turns > 2
    if table.options.missing is not None or not is_code.any() or (turns[~is_code] > 1.01).any():
        return values
    table.notes.append(f"Left out {is_code.sum():,} of the readings of {name} as no direction")
    return np.where(is_code, np.nan, values)
