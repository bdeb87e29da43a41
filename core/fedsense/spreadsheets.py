"""CSV that a spreadsheet shows as it is, and never runs."""

import polars as pl

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
# Where the comma is the decimal mark, a spreadsheet starts a new cell after each semicolon.
_AFTER_SEMICOLON = r';([\s"]*[=+\-@])'
_NUMBER = r"^[+-]\d+(\.\d+)?$"


def to_csv(table: pl.DataFrame) -> str:
    """Text that would start a formula gets an apostrophe before it."""
    texts = [_inert(column) for column in table if column.dtype == pl.String]
    names = _inert(pl.Series(table.columns, dtype=pl.String))
    table = table.with_columns(texts).rename(dict(zip(table.columns, names, strict=True)))
    return times_as_text(table).write_csv()


def times_as_text(table: pl.DataFrame) -> pl.DataFrame:
    """In ISO 8601, with a fraction of a second and an offset only where there is one."""
    return table.with_columns(
        column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if column.dtype.time_zone else ""))
        for column in table
        if isinstance(column.dtype, pl.Datetime)
    )


def _inert(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_all(_AFTER_SEMICOLON, ";'$1")
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).alias(cells.name).zip_with(runs.fill_null(False), cells)
