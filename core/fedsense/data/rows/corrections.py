"""What a file's owner says is wrong with its readings: codes, a factor, bounds and whole lines."""

import numpy as np

from fedsense.data.examples import Floats, Indices, Mask
from fedsense.data.files.sheets import LINE
from fedsense.data.files.table import Table
from fedsense.errors import BadInputError
from fedsense.spec.corrections import parse_bounds, parse_codes, parse_lines


def corrected(table: Table, name: str, values: Floats) -> Floats:
    """A column's numbers as written, without the owner's codes and times the owner's factor."""
    options = table.options
    if name in options.codes:
        is_code = np.isin(values, np.array(parse_codes(options.codes[name]), values.dtype))
        _note(table, is_code, f"of {name} that are error codes")
        values = np.where(is_code, np.nan, values)
    if name not in options.scale:
        return values
    with np.errstate(over="ignore"):
        return values * options.scale[name]


def within_bounds(
    table: Table, name: str, values: Floats, factor: float = 1.0, shift: float = 0.0
) -> Floats:
    """The bounds are in the task's unit, to which `factor` and `shift` take the values."""
    if (bounds := table.options.keep.get(name)) is None:
        return values
    (low, high), converted = parse_bounds(bounds), values * factor + shift
    is_outside = (converted < low) | (converted > high)
    _note(table, is_outside, f"of {name} that are outside the bounds that you gave")
    return np.where(is_outside, np.nan, values)


def leave_out_lines(table: Table) -> Indices | None:
    """Takes them from the table. Gives each row that stays the count of those gone before it."""
    if not (spans := table.options.leave_out_lines):
        return None
    if len(table.parts) > 1:
        raise BadInputError(
            f"{table.name} has several files or sheets, and leave_out_lines takes one"
        )
    lines = table.frame[LINE].to_numpy().astype(np.int64)
    is_out = np.zeros(len(lines), dtype=np.bool_)
    for first, last in map(parse_lines, spans):
        is_out |= (lines >= first) & (lines <= last)
    if is_out.all():
        raise BadInputError(f"{table.name} has no row besides those in leave_out_lines")
    table.frame = table.frame.filter(~is_out)
    table.notes.append(f"Left out {is_out.sum():,} rows, in lines {', '.join(spans)}")
    return np.cumsum(is_out, dtype=np.int64)[~is_out]


def _note(table: Table, left_out: Mask, which: str) -> None:
    if left_out.any():
        table.notes.append(f"Left out {left_out.sum():,} of the readings {which}")
