"""Tables that do not have one row for each time and one column for each quantity."""

import re
from itertools import compress

import polars as pl

from fedsense.data.files.sheets import LINE, PART
from fedsense.data.files.sizes import check_cells
from fedsense.data.names import key, split_unit
from fedsense.data.times.dates import DAY, are_times_of_day, parse_times_of_day

# The column of readings in a table that had a column for each interval.
VALUE = "reading"
_QUANTITIES = (
    *("entityid", "statisticid", "parameter", "variable", "field", "valuetype", "quantity"),
    *("metric", "measurement", "readtype", "channel", "topic", "sensor", "name", "key", "type"),
)
UNIT_NAMES = ("unit", "units", "uom", "unitcode", "unitofmeasurement")
VALUE_NAMES = ("state", "value", "readvalue", "reading", "val")


def unfold_days(frame: pl.DataFrame) -> pl.DataFrame | None:
    """One row for each interval, if there is a column for each interval of a day."""
    starts = _interval_starts(frame.columns)
    if not starts or frame.is_empty():
        return None
    if len({frame.schema[name] for name in starts} - {pl.Null}) > 1:
        frame = frame.with_columns(pl.col(name).cast(pl.String) for name in starts)
    clock = pl.col("time of day").replace_strict(starts).cast(pl.Duration("us"))
    kept = [name for name in frame.columns if name not in starts and key(name) != "total"]
    check_cells(frame.height * len(starts), len(kept), frame.height * frame.width, frame[PART][0])
    unfolded = frame.unpivot(
        list(starts), index=kept, variable_name="time of day", value_name=VALUE
    )
    return unfolded.with_columns(clock).sort(PART, LINE, maintain_order=True)


def guess_long_form(names: list[str]) -> tuple[str, ...]:
    """The column that says what each row measures, and the column of values."""
    by_key = {key(split_unit(name)[0]): name for name in names}
    quantities = [by_key[name] for name in _QUANTITIES if name in by_key]
    values = [by_key[name] for name in VALUE_NAMES if name in by_key]
    return (quantities[0], values[0]) if quantities and values else ()


def _interval_starts(names: list[str]) -> dict[str, int]:
    # Excel writes a time of day as a moment on its day zero.
    labels = {
        name: re.sub(r"^1899-12-3\d |^1900-01-01 ", "", split_unit(name)[0]) for name in names
    }
    clocks = [*compress(names, are_times_of_day(pl.Series([*labels.values()])))]
    if len(clocks) >= 6:
        times = parse_times_of_day(pl.Series([labels[name] for name in clocks])).clock.to_list()
        if None in times:
            return {}
        # 00:30 to 24:00 (or to 00:00) name the intervals by their ends.
        if times[0] > 0 and times[-1] % DAY == 0:
            times = [0, *times[:-1]]
        return dict(zip(clocks, times, strict=True))
    numbered = r"(?i)(?:h|hh|he|hr|hour|interval|period|kwh)?[ _]?(\d{1,2})h?"
    found = {name: int(m[1]) for name in names if (m := re.fullmatch(numbered, labels[name]))}
    first, count = min(found.values(), default=0), len(found)
    dated = any(re.search("dat|day", key(name)) for name in names)
    if dated and count in (24, 48, 96) and sorted(found.values()) == [*range(first, first + count)]:
        return {name: (number - first) * DAY // count for name, number in found.items()}
    return {}
