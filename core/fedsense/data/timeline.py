"""When each row of a table was measured."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fedsense.data.dates import DAY, HOUR
from fedsense.data.examples import Indices
from fedsense.data.left_out import in_spans
from fedsense.data.names import matches
from fedsense.data.questions import AmbiguousInputError, quoted
from fedsense.data.table import Table
from fedsense.data.times import guess_time_columns, is_time_name, read_moments
from fedsense.data.zones import locate
from fedsense.errors import BadInputError

# Smaller times count from the start of a recording. Larger ones are past the year 9999.
_FIRST_DATE, _LAST_DATE = 366 * DAY, 2_932_896 * DAY


@dataclass(frozen=True, eq=False)
class Timeline:
    """Microseconds since 1970: in UTC where the zone is known, and on the local clock."""

    headers: list[str]
    times: Indices
    clock: Indices
    has_zone: bool

    @property
    def is_elapsed(self) -> bool:
        return bool(abs(self.times[0]) < _FIRST_DATE and self.times.max() < 5 * _FIRST_DATE)


def time_headers(table: Table, wanted: tuple[str, ...] = ()) -> list[str]:
    """The owner's choice, or else the task's names, or else the columns that look like times."""
    if table.options.time:
        return [table.header(name, "time") for name in table.options.time]
    frame = table.frame.select(table.headers)
    guessed = guess_time_columns(frame.gather_every(frame.height // 1009 + 1))
    names = [table.options.columns.get(name, name) for name in wanted]
    present = bool(names) and all(matches(name, table.headers) for name in names)
    if guessed and not present and all(map(is_time_name, names)):
        return guessed
    found = [table.header(name, "time") for name in names]
    # A date alone, or a time of day alone, is half of the answer.
    return guessed if len(found) == 1 and found[0] in guessed else found


def read_timeline(table: Table, headers: list[str], group: str | None = None) -> Timeline:
    """Rows without a time leave the table."""
    columns = [table.frame[name] for name in headers]
    moments = read_moments(columns, table.options, table.name)
    clock = moments.clock
    if not clock.count():
        example = table.frame.select(headers).drop_nulls().head(1).rows()
        shown = f", such as {quoted(' '.join(map(str, example[0])))}" if example else ""
        question = f"{table.name}: {' and '.join(map(quoted, headers))} holds no times{shown}"
        raise AmbiguousInputError(question, "time", table.headers)
    extremes = pl.Series([clock.min(), clock.max()])
    if (extremes.abs() > _LAST_DATE).any() or (extremes < -_LAST_DATE // 10).any():
        raise BadInputError(f"{table.name}: {quoted(headers[0])} holds a time outside the calendar")
    if clock.has_nulls():
        joined = pl.concat_str(pl.col(headers[:1] if table.is_unfolded else headers), separator=" ")
        written = table.frame.select(joined.alias(" ".join(headers))).to_series()
        wrong = clock.is_null() & written.str.contains(r"\d") & ~written.str.starts_with("#")
        # A logger may be part of the way through its last line.
        cut_short = table.frame[table.headers[-1]][-1] is None
        table.refuse_or_skip(written, (wrong[:-1] if cut_short else wrong).arg_true(), "a time")

    series = [table.frame[name] for name in (group, *table.long_form[:1]) if name]
    moments = locate(moments, " ".join(headers), table.options.time_zone, series, table.name)
    clock, offset = moments.clock, moments.offset
    is_shifted = offset is not None and (offset.has_nulls() or offset.min() or offset.max())
    times = clock - offset if offset is not None and is_shifted else clock
    if times.has_nulls():
        table.notes.append(f"Left out {times.null_count():,} rows that have no valid time")
        timed = times.is_not_null()
        table.frame, times, clock = (
            table.frame.filter(timed),
            times.filter(timed),
            clock.filter(timed),
        )
    if times.is_empty():
        raise BadInputError(f"{table.name} has no time that exists in {table.options.time_zone}")
    instants = times.to_numpy()
    local = clock.to_numpy() if is_shifted else instants
    if spans := table.options.leave_out:
        kept = ~in_spans(spans, instants, local)
        if not kept.any():
            raise BadInputError(f"the reading option leave_out leaves no rows of {table.name}")
        table.notes.append(f"Left out {np.sum(~kept):,} rows in {', '.join(spans)}")
        table.frame, instants, local = table.frame.filter(kept), instants[kept], local[kept]
    return Timeline(headers, instants, local, has_zone=offset is not None)


def doubled_hours(timeline: Timeline) -> list[str]:
    """A note if the only repeated times look like the night on which clocks go back."""
    clock = timeline.clock
    repeats = clock[1:][np.diff(clock) * np.sign(clock[-1] - clock[0]) <= 0]
    on_sunday_night = (repeats - 3 * DAY) % (7 * DAY) < 4 * HOUR
    if timeline.has_zone or not len(repeats) or not on_sunday_night.all():
        return []
    day = repeats[0].astype("datetime64[us]").astype("datetime64[D]")
    return [f"An hour is doubled on {day}, and averaged. The option time_zone keeps both"]
