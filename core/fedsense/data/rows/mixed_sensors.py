"""Several sensors in one table must not be averaged as if they were one."""

import re
from math import inf

import numpy as np
import polars as pl

from fedsense.data.examples import Indices
from fedsense.data.files.sheets import PART
from fedsense.data.files.table import Column, Table
from fedsense.data.names import key
from fedsense.data.questions import AmbiguousInputError, quoted
from fedsense.data.times.dates import DAY, HOUR

_IDENTITY = re.compile(
    r"(sensor|station|device|dev|meter|entity|site|location|serial|turbine|node|mac|mpan|mprn|nmi"
    r"|origin|room|probe|channel|logger|monitor|inverter|plant|house|household|building|host|topic)"
    r"(id|index|name|number|no|nr|code|key|address|eui)?|(unit|source|tag|chip)id|id|uuid|imei|sn"
)
# A column whose name does not tell is judged on about this many rows from the middle of the time.
_ROWS_JUDGED = 20_000
_GROUPS_JUDGED = 8


def refuse_mixed_sensors(
    table: Table,
    column: Column,
    times: Indices,
    repeats: bool,
    used: set[str],
    groups: Indices | None = None,
) -> None:
    """Ask which rows are meant, if the column's readings come from several sources at once.

    `repeats` says that some times occur twice, and `used` are the headers that the task reads.
    """
    settled = used | {column.by or ""}
    settled |= {table.header(name, "where") for name in table.options.where}
    others = [name for name in table.headers if name not in settled]
    named = [it for it in others if _IDENTITY.fullmatch(key(it)) or it in table.long_form[:1]]
    if len(table.parts) > 1 and column.by != PART and table.options.sheet != "*":
        named.insert(0, PART)
    unnamed = [name for name in others if name not in named and name not in table.long_form]
    unnamed.sort(key=lambda name: table.frame.schema[name] != pl.String)
    if not named and not unnamed:
        return
    cells = table.cells(column)
    for rows in _largest(groups):
        own, values = times[rows], cells[rows]
        for name in named:
            sources = table.frame[name][rows]
            if _are_few(sources) and _overlap(_in_order(own, values, sources), name == PART):
                raise _question(table, column, name, times)
        middle = _middle(own)
        for name in unnamed:
            if _are_few(sources := table.frame[name][rows][middle], 1000):
                found = _in_order(own[middle], values[middle], sources)
                if (repeats and _tells_apart(found)) or _take_turns(found):
                    raise _question(table, column, name, times)


def _largest(groups: Indices | None) -> list[Indices | slice]:
    """The rows of each group, since groups are never averaged with each other."""
    if groups is None:
        return [slice(None)]
    codes, sizes = np.unique(groups, return_counts=True)
    return [np.flatnonzero(groups == code) for code in codes[np.argsort(-sizes)[:_GROUPS_JUDGED]]]


def _are_few(sources: pl.Series, most: float = inf) -> bool:
    return 1 < sources.n_unique() <= min(len(sources) // 2, most)


def _in_order(times: Indices, values: pl.Series, sources: pl.Series) -> pl.DataFrame:
    rows = pl.DataFrame({"time": times, "value": values, "source": sources})
    return rows.drop_nulls("value").sort("time", maintain_order=True)


def _middle(times: Indices) -> Indices:
    if len(times) <= _ROWS_JUDGED:
        return np.arange(len(times))
    half = _ROWS_JUDGED / len(times) / 2
    first, last = np.quantile(times[:: len(times) // _ROWS_JUDGED], [0.5 - half, 0.5 + half])
    return np.flatnonzero((times >= int(first)) & (times <= int(last)))


def _overlap(rows: pl.DataFrame, are_files: bool) -> bool:
    """Whether sources report side by side. One sensor that replaces another does not."""
    distinct = rows.unique(["time", "value"], keep="first", maintain_order=True)
    is_switch = distinct["source"].ne_missing(distinct["source"].shift())[1:]
    clashes = int((is_switch & (distinct["time"].diff() == 0)[1:]).sum())
    # Overlapping exports of one sensor mostly agree with each other.
    if are_files and rows.height - distinct.height > 4 * clashes:
        return False
    return is_switch.sum() > 2 * rows["source"].n_unique() or 0 < clashes >= distinct.height / 4


def _tells_apart(rows: pl.DataFrame) -> bool:
    """Whether different readings at one time have different sources, of which there are few."""
    rows = rows.unique(["time", "value"], keep="first", maintain_order=True)
    shared = rows.filter(pl.col("time").is_duplicated())
    # The hour that daylight saving repeats may have a column that marks it.
    is_common = shared.height >= rows.height / 20 and (shared["time"] // HOUR).n_unique() > 2
    if shared.is_empty() or not (is_common or shared.height > 0.8 * rows.height):
        return False
    if shared.select("time", "source").is_duplicated().sum() > shared.height / 10:
        return False
    # Another measurement differs between two sensors too, but has many more values than they.
    most_at_once = shared.group_by("time").len()["len"].to_numpy().max()
    is_text = shared["source"].cast(pl.String).str.contains(r"\p{L}").any()
    return bool(is_text or shared["source"].n_unique() <= 1.5 * most_at_once)


def _take_turns(rows: pl.DataFrame) -> bool:
    """Whether each source reports at its own steady pace, and the readings zigzag between them."""
    turns = (rows["source"] != rows["source"].shift()).sum()
    if rows.height < 12 or turns < max(0.4 * rows.height, 3 * rows["source"].n_unique()):
        return False
    value = pl.col("value").cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    gap = pl.col("time").diff().over("source")
    usual_gap, long_gap, within, across = rows.select(
        usual_gap=gap.median(),
        long_gap=(gap / gap.median().over("source")).quantile(0.9),
        within=value.diff().abs().over("source").mean(),
        across=value.diff().abs().mean(),
    ).row(0)
    # The hour and the weekday come round steadily too, but no more than once a day.
    is_steady = usual_gap and usual_gap < DAY - HOUR and long_gap <= 2
    return bool(is_steady and within is not None and across and within < across / 2)


def _answers(sources: pl.Series, times: Indices) -> list[str]:
    """Values that begin alike and never share a time, as "Use day" and "Use night", are one."""
    rows = pl.DataFrame({"source": sources.cast(pl.String), "time": times}).drop_nulls().unique()
    by_start = rows.group_by(start=pl.col("source").str.extract(r"^(\p{L}+)[ _-]\p{L}"))
    starts = by_start.agg(is_one=(pl.n_unique("source") > 1) & pl.col("time").is_unique().all())
    joined = starts.filter("is_one")["start"].drop_nulls() + "*"
    return [*joined.sort(), *rows["source"].unique().sort()]


def _question(table: Table, column: Column, name: str, times: Indices) -> AmbiguousInputError:
    if name == PART:
        what, option, values = "files or sheets", "sheet", table.parts
    else:
        what, option = f"values of {quoted(name)}", f"where.{name}"
        values = _answers(table.text(Column(name, name)), times)
    remark = f". {table.clock_remark}" if table.clock_remark else ""
    return AmbiguousInputError(
        f"{table.name}: {quoted(column.name)} mixes the readings of several {what}, of "
        f"which the task needs one ('*' averages them){remark}",
        option,
        [*values, "*"],
    )
