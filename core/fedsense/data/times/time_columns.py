"""Which columns tell the time of a row."""

import re

import polars as pl

from fedsense.data.names import is_unnamed, key, split_unit, words
from fedsense.data.times.numbered_times import as_numbers, is_epoch, is_in_digits
from fedsense.data.times.parsing import date_parts, kind_of
from fedsense.data.times.time_words import (
    END_WORDS,
    EVENT_WORDS,
    HANDLING_WORDS,
    PARTS,
    TIME_NAME,
    TIME_WORDS,
    WITHIN_DAY,
)
from fedsense.data.times.zone_words import zone_in_text

_FIRST_ROWS = 300


def sample_of(frame: pl.DataFrame) -> pl.DataFrame:
    """The first rows, which show what repeats, and then some from all over."""
    later = frame[_FIRST_ROWS:].gather_every(frame.height // 709 + 1)
    return pl.concat([frame[:_FIRST_ROWS], later]).rechunk()


def is_time_name(name: str) -> bool:
    """Whether a name says no more than "the time", so that any file's time column will do."""
    bare = _bare(name)
    return not bare or bool(re.fullmatch(TIME_NAME, bare)) or any(bare in p for p in PARTS.values())


def _is_end(name: str) -> bool:
    return not END_WORDS.isdisjoint(words(name))


def marks_ends(columns: pl.DataFrame) -> bool:
    """Whether time columns are named for an interval's end, or number the hours from 1 to 24."""
    unnamed = columns.columns[-1] if columns.width in (2, 4) else ""
    if hour := date_parts(columns.columns).get("hour", unnamed if is_unnamed(unnamed) else None):
        hours = as_numbers(columns[hour])
        if hours.min() == 1 and hours.max() in (24, 25):
            return True
    return any(map(_is_end, columns.columns))


def is_partial(column: pl.Series) -> bool:
    """Whether it gives only days, only times of day, or not even a digit."""
    kind = kind_of(column)
    if kind is None:
        return not column.cast(pl.String).str.contains(r"\d").any()
    return kind == "clock" or (kind == "date" and _whole_days(column))


def guess_time_columns(frame: pl.DataFrame) -> list[str]:
    """`frame` is a sample. The time of a minimum or a sunrise is the last resort."""
    kinds = {column.name: kind_of(column) for column in frame}
    if all(map(is_unnamed, kinds)) and {*kinds.values()}.isdisjoint(("date", "clock")):
        return _by_values(frame)
    timed = [name for name, kind in kinds.items() if kind in ("date", "clock")]
    most = max((frame[name].n_unique() for name in timed), default=0)
    names = sorted(kinds, key=lambda n: (2 * frame[n].n_unique() <= most, _is_end(n), _handles(n)))
    of_rows = [name for name in names if name not in timed or not _is_event(name)]
    return _guess(frame, {name: kinds[name] for name in of_rows}) or _guess(frame, kinds)


def local_and_utc(frame: pl.DataFrame, headers: list[str]) -> tuple[list[str], list[str]]:
    """The columns that may give the same time as `headers`, on the local clock and in UTC."""
    others = [n for n in frame.columns if n not in headers and _is_end(n) == _is_end(headers[-1])]
    in_utc = [name for name in others if _is_in_utc(frame[name]) and not _is_event(name)]
    if any(_is_in_utc(frame[name]) for name in headers):
        local = guess_time_columns(frame.select(name for name in others if name not in in_utc))
        utc = headers
    else:
        local = headers
        utc = guess_time_columns(frame.select(in_utc)) or in_utc[:1]
    is_whole = len(local) > 1 or (local and kind_of(frame[local[0]]) == "date")
    if not utc or not is_whole or (len(local) == 1 and is_partial(frame[local[0]])):
        return [], []
    return local, utc


def _guess(frame: pl.DataFrame, kinds: dict[str, str | None]) -> list[str]:
    dates, clocks, numbers, texts = (
        [name for name in kinds if kinds[name] == own] for own in ("date", "clock", "number", None)
    )
    named = [name for name in numbers if _counts_time(frame[name])]
    epochs = [name for name in numbers if _mentions_time(name) and is_epoch(frame[name])]
    numbers = [name for name in numbers if name not in epochs]
    full = [name for name in dates if not _whole_days(frame[name])]
    days = (
        [name for name in dates if name not in full][:1]
        or _day_in_parts(numbers)
        or [name for name in named if name in numbers and re.search("dat|yyyy", key(name))][:1]
        or [name for name in numbers if _mentions_time(name) and is_in_digits(frame[name])][:1]
    )
    if not days and (full or epochs):
        return (full or epochs)[:1]
    # Dates that cannot be read must be refused, not passed over for the time of day.
    days = days or [name for name in texts if _looks_dated(frame[name])][:1]
    if not days:
        return (named or clocks)[:1]

    split = days + _time_of_day(frame, days, clocks, [name for name in numbers if name not in days])
    finest = frame.select(split).n_unique()
    for name in full[:1] + epochs[:1]:
        own = frame[name].n_unique()
        wins_ties = name in full and (split != days or _mentions_time(name))
        if own > finest or (own == finest and wins_ties):
            return [name]
    return split


def _by_values(frame: pl.DataFrame) -> list[str]:
    """Without names, the first columns may hold an epoch, a date in digits, or a time in parts."""
    columns = [as_numbers(column.cast(pl.String)) for column in frame[:, :8]]
    for at, year in enumerate(columns[:3]):
        if is_epoch(year) or is_in_digits(year):
            is_day = is_in_digits(year) and year.is_duplicated().any() and columns[at + 1 :]
            return [column.name for column in columns[at : at + 1 + bool(is_day)]]
        if not _are_between(year, 1900, 2100):
            continue
        later = columns[at + 1 :]
        # The day of the year may stand before the month and the day that it repeats.
        if len(later) > 3 and _is_day_of_year(*later[:3]):
            del later[0]
        parts = [year.name]
        for column, limits in zip(
            later, ((1, 12), (1, 31), (0, 24), (0, 60), (0, 60)), strict=False
        ):
            is_enough = len(parts) > 2 and not _has_repeats(frame[:_FIRST_ROWS].select(parts))
            if is_enough or not _are_between(column, *limits):
                break
            parts.append(column.name)
        return parts if len(parts) > 2 else []
    return []


def _has_repeats(rows: pl.DataFrame) -> bool:
    return 2 * rows.is_duplicated().sum() > rows.height


def _are_between(numbers: pl.Series, lowest: int, highest: int) -> bool:
    return (
        bool(numbers.count()) and (numbers.is_between(lowest, highest) & (numbers % 1 == 0)).all()
    )


def _is_day_of_year(count: pl.Series, month: pl.Series, day: pl.Series) -> bool:
    """Months average 30.5 days, which is never three days out."""
    return _are_between((count - day - (month - 1) * 30.5).round(), -3, 1) and _are_between(
        day, 1, 31
    )


def _day_in_parts(names: list[str]) -> list[str]:
    parts = date_parts(names)
    for wanted in (("year", "month", "day"), ("year", "day of year")):
        if parts.keys() >= {*wanted}:
            return [parts[part] for part in wanted]
    return []


def _time_of_day(
    frame: pl.DataFrame, days: list[str], clocks: list[str], numbers: list[str]
) -> list[str]:
    parts = date_parts(days + numbers if len(days) > 1 else numbers)
    hours = [parts[part] for part in ("hour", "minute", "second") if {part, "hour"} <= parts.keys()]
    if hours and len(days) > 1:
        return hours
    numbered = [name for name in numbers if re.fullmatch(WITHIN_DAY, _bare(name))]
    numbered = [name for name in numbered if frame[name].n_unique() > 1 or frame.height == 1]
    if frame.select(days).is_unique().all():
        # With one row a day, only its name shows that a time of day is the row's own.
        clocks = [name for name in clocks if _mentions_time(name) and "[#" not in name]
        numbered = [name for name in numbered if _bare(name) != "hours"]
    # Beside a date, "Min" is a minute only if it tells the rows of an hour apart.
    if hours and frame.select(*days, hours[0]).is_unique().all():
        hours = hours[:1]
    return clocks[:1] or hours or numbered[:1]


def _bare(name: str) -> str:
    return key(re.sub(r"(?i),? *\b(utc|gmt) ?[-+].*", "", split_unit(name)[0]))


def _mentions_time(name: str) -> bool:
    return is_time_name(name) or bool(re.search(TIME_WORDS, " ".join(words(name))))


def _handles(name: str) -> bool:
    return not HANDLING_WORDS.isdisjoint(words(name))


def _is_event(name: str) -> bool:
    spaced = re.sub(r"\d ?min|h+ min", "", " ".join(words(split_unit(name)[0])))
    return bool(re.search(EVENT_WORDS, spaced) or re.search(r"(?i)tm[nx]\b", name))


def _counts_time(column: pl.Series) -> bool:
    name = column.name
    is_temperature = re.fullmatch(r"(?i)[°º]?[cfk]", split_unit(name)[1] or "")
    if is_temperature or not re.fullmatch(TIME_NAME, _bare(name)):
        return False
    # A bare "T" is a temperature more often than a time.
    is_clear = key(name) not in ("t", "dt", "ts") or is_epoch(column)
    return is_clear or bool((as_numbers(column).diff() > 0).all())


def _looks_dated(column: pl.Series) -> bool:
    if column.dtype != pl.String or not re.search(r"(?i)\bdat[eau]|fecha", column.name):
        return False
    return bool(2 * column.str.contains(r"\d").sum() > len(column))


def _is_in_utc(column: pl.Series) -> bool:
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return True
    if is_epoch(column):
        return True
    zoned = r"(?i):\d\d(\.\d+)? ?(z|utc|gmt|[-+]\d\d:?\d\d)$"
    says_so = zone_in_text(column.name).offset == 0 or (
        column.dtype == pl.String and column.str.contains(zoned).any()
    )
    return says_so and kind_of(column) in ("date", "clock")


def _whole_days(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        clocks = column.str.extract(r"[ T_](\d{1,2}[:.h-]?\d\d(?:[:.]\d\d)?)\b.*", 0)
        has_clock = column.str.contains(
            r"\d:\d|[ T_]\d\d[.h-]\d\d|T\d{4}|\d[时時시]|-\d\d[ T]\d\d$|(?i)\d ?[ap]m"
        )
        midnight = r"(?i)^.(0?0:00(:00(\.0+)?)?|12:00(:00)? ?am)$"
        return not (has_clock & ~clocks.str.contains(midnight).fill_null(False)).any()
    return column.dtype == pl.Date or bool((column.dt.time().to_physical() == 0).all())
