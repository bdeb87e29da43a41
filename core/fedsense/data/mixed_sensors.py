"""Several sensors in one table must not be averaged as if they were one."""

import re

import polars as pl

from fedsense.data.examples import Indices
from fedsense.data.names import key
from fedsense.data.questions import AmbiguousInputError, quoted
from fedsense.data.sheets import PART
from fedsense.data.table import Column, Table

_IDENTITY = re.compile(
    r"(sensor|station|device|meter|entity|site|location|serial|turbine|node|mac|mpan|origin)"
    r"(id|index|name|number|no|address)?|id"
)


def refuse_mixed_sensors(
    table: Table, column: Column, times: Indices, repeats: bool, used: set[str]
) -> None:
    """Ask which rows are meant, if the column's readings keep switching between sources.

    `repeats` says that some times occur twice, and `used` are the headers that the task reads.
    """
    settled = used | {column.by or ""}
    settled |= {table.header(name, "where") for name in table.options.where}
    suspects = [
        name
        for name in table.headers
        if name not in settled
        and (
            _IDENTITY.fullmatch(key(name))
            or name in table.long_form[:1]
            or (repeats and table.frame.schema[name] == pl.String)
        )
    ]
    if len(table.parts) > 1 and column.by != PART and table.options.sheet != "*":
        suspects.insert(0, PART)
    for name in suspects:
        sources = table.frame[name]
        if not 1 < sources.n_unique() <= len(sources) // 4:
            continue
        rows = pl.DataFrame({"time": times, "value": table.cells(column), "source": sources})
        # Overlapping exports of one sensor agree with each other.
        rows = rows.drop_nulls().unique(["time", "value"], keep="first", maintain_order=True)
        rows = rows.sort("time", maintain_order=True)
        switches = rows["source"] != rows["source"].shift()
        if name != PART and not _IDENTITY.fullmatch(key(name)) and name not in table.long_form:
            switches &= rows["time"].diff() == 0
            if rows.select("time", "source").is_duplicated().sum() > rows.height / 10:
                continue
        if switches.sum() > max(rows.height / 20, 2 * sources.n_unique()):
            what = "files or sheets" if name == PART else f"values of {quoted(name)}"
            raise AmbiguousInputError(
                f"{table.name}: {quoted(column.name)} mixes the readings of several {what}, of "
                "which the task needs one ('*' averages them)"
                + (f". {table.clock_remark}" if table.clock_remark else ""),
                "sheet" if name == PART else f"where.{name}",
                [*_values(table, name), "*"],
            )


def _values(table: Table, name: str) -> list[str]:
    if name == PART:
        return table.parts
    return table.text(Column(name, name)).drop_nulls().unique().sort().to_list()
