"""Whether dates such as 04/03/25 have the day, the month or the year first."""

import re
from typing import cast

import polars as pl

from fedsense.data.questions import AmbiguousInputError, quoted
from fedsense.data.times.dates import DAY, Moments, parse_in_order, rewritten, unordered_date
from fedsense.data.times.time_words import DATE_ORDERS

_ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}


def parse_dates(cells: pl.Series, date_order: str | None, subject: str, said: str = "") -> Moments:
    """Null where a cell is no date. `said` is text that may state the order, as "dd/mm/yyyy"."""
    written, cells = cells, rewritten(cells)
    sample = cells.gather_every(len(cells) // 500 + 1).drop_nulls()
    unsure = unordered_date(sample)
    if date_order or not unsure:
        return parse_in_order(cells, _ORDERS.get(date_order or ""))
    mark, last = unsure
    orders = [*_ORDERS] if len(last) == 2 else ["day-first", "month-first"]
    orders = [*_most_read(sample, orders)]
    readings = _most_read(cells, orders)
    # A spreadsheet may have saved the dates again in another order, so the cells come first.
    stated = [order for order in readings if re.search(DATE_ORDERS[order], said, re.IGNORECASE)]
    if len(stated) == 1:
        return readings[stated[0]]
    likely = _likely(readings, is_dotted=mark == ".")
    first, *others = (readings[order] for order in likely)
    for other in others:
        if (differs := first.clock != other.clock).any():
            example = quoted(written.filter(differs)[0])
            question = f"{subject}: dates such as {example} can be read in more than one order"
            answers = [order for order in readings if order in likely or order != "year-first"]
            raise AmbiguousInputError(question, "date_order", answers)
    return first


def _most_read(cells: pl.Series, orders: list[str]) -> dict[str, Moments]:
    readings = {order: parse_in_order(cells, _ORDERS[order]) for order in orders}
    most = max(reading.clock.count() for reading in readings.values())
    return {order: found for order, found in readings.items() if found.clock.count() == most}


def _likely(readings: dict[str, Moments], *, is_dotted: bool) -> list[str]:
    """Rare orders count only where they keep the readings as close together as the others do."""
    if len(readings) == 1:
        return [*readings]
    spans = {order: _span(found.clock) for order, found in readings.items()}
    unlikely = set()
    # Any day of a month is also a two-digit year, but scatters the readings over decades.
    if spans.get("year-first", 0) > min(spans.values()):
        unlikely.add("year-first")
    # Few who put the month first write dots, and many write each month's total on its first day.
    if is_dotted and {"day-first", "month-first"} <= spans.keys():
        is_monthly = (readings["day-first"].clock.cast(pl.Datetime("us")).dt.day() == 1).all()
        is_daily = (readings["day-first"].clock % DAY == 0).all()
        if spans["month-first"] >= spans["day-first"] or (is_monthly and is_daily):
            unlikely.add("month-first")
    return [order for order in readings if order not in unlikely]


def _span(clock: pl.Series) -> float:
    """Without the year of a clock that was never set."""
    middle = cast(float, clock.median() or 0)
    return cast(float, clock.filter((clock - middle).abs() < 20 * 365 * DAY).std() or 0)
