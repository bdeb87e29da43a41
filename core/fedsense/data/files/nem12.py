"""NEM12, in which Australian networks and retailers give out a meter's readings.

A line's first cell says what it is: 200 begins one channel of one meter, 300 holds a day of that
channel's intervals, and 400 gives the quality of some of that day's intervals.
"""

import re

import polars as pl

from fedsense.data.files.metadata import Stated
from fedsense.data.files.shapes import VALUE
from fedsense.data.files.sheets import LINE, Sheet
from fedsense.data.files.sizes import check_cells
from fedsense.data.files.unpacking import File
from fedsense.data.questions import unreadable
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions

# Some portals leave out the first line, which names the format.
_START = re.compile(
    rb'(?im)^"?100"?([,;\t])[ "]*NEM12\b'
    rb'|^"?200"?([,;\t])[^\r\n]*\s+"?300"?[,;\t][ "]*\d{8}"?[,;\t]'
)
_KINDS = ("100", "200", "300", "400", "500", "900")
_MINUTES_A_DAY = 1440
# Each cell of the file becomes a row with this many.
_COLUMNS = 6
# Markets keep standard time all year. Western Australia's meters have numbers of their own.
_EASTERN_ZONE, _WESTERN_ZONE, _WESTERN_METER = "UTC+10:00", "UTC+08:00", r"^(80[0-2]|WAAA)"
_NO_READING = "N"
_ESTIMATES = ("E", "S", "F")
_PREFIXES = {"": 1e-3, "k": 1.0, "M": 1e3}
_AMOUNTS, _LEVELS = ("Wh", "VArh", "VAh"), ("W", "VAr", "VA", "V", "A")
# Each spelling in lower case, with its prefix and its unit.
_UNITS = {(p + unit).lower(): (p, unit) for p in _PREFIXES for unit in (*_AMOUNTS, *_LEVELS)}


def is_nem12(start: bytes) -> bool:
    return _START.search(start) is not None


def read_nem12(file: File, options: ReadOptions) -> Sheet:
    """In long form, with a row for each interval of each channel, timed by its start."""
    records = _records(file)
    notes: list[str] = []
    days = _sound_days(_days(records), file.name, options, notes)
    if days.is_empty():
        raise BadInputError(f"{file.name} has no rows of readings")
    rows = _in_one_unit(_latest(_intervals(days, records), file.name, notes))

    if estimates := rows["quality"].is_in(_ESTIMATES).sum():
        notes.append(f"{file.name}: {estimates:,} readings are the network's estimates")
    zone = _WESTERN_ZONE if rows["meter"].str.contains(_WESTERN_METER).all() else _EASTERN_ZONE
    notes.append(f"{file.name} is NEM12, whose times are in {zone} all year")
    is_amount = rows["unit"].unique().str.ends_with("h").all()
    return Sheet(
        file.name,
        rows.select(LINE, "time", "meter", "channel", VALUE, "unit", "quality"),
        stated=Stated(zone, amounts=frozenset([VALUE] if is_amount else [])),
        notes=tuple(notes),
        is_unfolded=rows["channel"].n_unique() == 1,
    )


def _cell(at: int | pl.Expr) -> pl.Expr:
    return pl.col("cells").list.get(at, null_on_oob=True).replace("", None)


def _records(file: File) -> pl.DataFrame:
    text = file.read().decode("utf-8-sig")
    start = _START.search(text[:4096].lstrip().encode())
    separator = (start[1] or start[2]).decode() if start else ","
    check_cells(
        sum(map(text.count, (separator, "\n", "\r"))), _COLUMNS, file.stored_size, file.name
    )
    lines = pl.Series("cells", [text]).str.replace_all(r"\r\n?", "\n").str.replace_all('[" ]', "")
    return (
        lines.str.split("\n")
        .explode()
        .to_frame()
        .with_row_index(LINE, 1)
        .select(LINE, pl.col("cells").str.strip_chars_end(separator).str.split(separator))
        .with_columns(kind=_cell(0))
        .drop_nulls("kind")
    )


def _days(records: pl.DataFrame) -> pl.DataFrame:
    """Each line of readings, with what the line that began its channel says."""

    def of_channel(at: int) -> pl.Expr:
        return pl.when(pl.col("kind") == "200").then(_cell(at).fill_null("")).forward_fill()

    # A title is harmless, but a line of numbers may be part of a day.
    is_stray = pl.col("kind").str.contains(r"^[\d.]+$") & ~pl.col("kind").is_in(_KINDS)
    minutes = of_channel(8).cast(pl.Int32, strict=False)
    return records.with_columns(
        meter=of_channel(1),
        channel=of_channel(4),
        unit=of_channel(7),
        intervals=pl.when((minutes > 0) & (_MINUTES_A_DAY % minutes == 0)).then(
            _MINUTES_A_DAY // minutes
        ),
        day=_cell(1).str.to_datetime("%Y%m%d", time_unit="us", strict=False),
    ).filter((pl.col("kind") == "300") | is_stray)


def _sound_days(
    days: pl.DataFrame, name: str, options: ReadOptions, notes: list[str]
) -> pl.DataFrame:
    """A day with too few or too many values would put them at the wrong times."""
    # The values end at the letter for their quality, which some portals leave out.
    is_flag = pl.col("cells").list.eval(pl.element().str.contains(r"^[AEFNSV]\d*$"))
    flag_at = pl.when(is_flag.list.any()).then(is_flag.list.arg_max())
    values = flag_at.otherwise(pl.col("cells").list.len()).cast(pl.Int32) - 2
    fault = (
        pl.when((pl.col("kind") != "300") | pl.col("day").is_null())
        .then(pl.lit("is not a day of NEM12 readings"))
        .when(pl.col("intervals").is_null())
        .then(pl.lit("has no line 200 above it that gives the length of an interval"))
        .when(values != pl.col("intervals"))
        .then(pl.format("has {} readings, not {}", values, pl.col("intervals")))
    )
    days = days.with_columns(fault=fault)
    faulty = days.drop_nulls("fault")
    if faulty.is_empty():
        return days
    others = f" (and {faulty.height - 1:,} more)" if faulty.height > 1 else ""
    problem = f"{name}, line {faulty[LINE][0]} {faulty['fault'][0]}{others}"
    if faulty.height == days.height:
        raise BadInputError(problem)
    if options.unreadable == "refuse":
        raise unreadable(problem)
    notes.append(f"{problem}: left out")
    return days.filter(pl.col("fault").is_null())


def _intervals(days: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    count, number = pl.col("intervals"), pl.col("number")
    rows = days.select(
        LINE, "meter", "channel", "unit", "day", "intervals",
        quality=_cell(count + 2).str.head(1),
        updated=_cell(count + 5),
        number=pl.int_ranges(1, count + 1),
        written=pl.col("cells").list.slice(2, count),
    ).explode("number", "written")  # fmt: skip
    spans = (
        records.with_columns(pl.when(pl.col("kind") == "300").then(LINE).forward_fill())
        .filter(pl.col("kind") == "400")
        .select(
            LINE,
            number=_cell(1).cast(pl.Int64, strict=False),
            last=_cell(2).cast(pl.Int64, strict=False),
            flag=_cell(3).str.head(1),
        )
        .drop_nulls()
        .sort(LINE, "number")
    )
    rows = rows.join_asof(spans, on="number", by=LINE, check_sortedness=False).with_columns(
        quality=pl.when(number <= pl.col("last")).then("flag").otherwise("quality"),
        time=pl.col("day") + pl.duration(minutes=(number - 1) * _MINUTES_A_DAY // count),
    )
    written = pl.col("written").str.replace(",", ".", literal=True).replace("", None)
    # The format writes 0 where a meter gave no reading.
    return rows.with_columns(
        pl.when(pl.col("quality").ne_missing(_NO_READING)).then(written).alias(VALUE)
    )


def _latest(rows: pl.DataFrame, name: str, notes: list[str]) -> pl.DataFrame:
    """A day is sent again when its estimates have been replaced."""
    day = ("meter", "channel", "day")
    if rows.select(day).n_unique() == rows[LINE].n_unique():
        return rows
    notes.append(f"{name} gives some days twice: took the later readings")
    rows = rows.sort("updated", LINE, maintain_order=True)
    return (
        rows.filter(pl.col("intervals") == pl.col("intervals").last().over(day))
        .sort(pl.col(VALUE).is_not_null(), maintain_order=True)
        .unique([*day, "time"], keep="last")
        .sort(LINE, "time")
    )


def _in_one_unit(rows: pl.DataFrame) -> pl.DataFrame:
    """A channel that is partly in Wh and partly in kWh, as after a change of meter, gets kWh."""
    written = pl.col("unit").str.to_lowercase()
    prefix = written.replace_strict({key: own[0] for key, own in _UNITS.items()}, default="")
    unit = written.replace_strict(
        {key: own[1] for key, own in _UNITS.items()}, default=pl.col("unit")
    )
    is_mixed = prefix.n_unique().over("channel") > 1
    scaled = pl.col(VALUE).cast(pl.Float64, strict=False) * prefix.replace_strict(_PREFIXES)
    return rows.with_columns(
        pl.coalesce(pl.when(is_mixed).then(scaled.cast(pl.String)), VALUE).alias(VALUE),
        unit=pl.when(is_mixed).then(pl.lit("k")).otherwise(prefix) + unit,
    )
