"""From the times on a clock to moments that never repeat."""

import polars as pl

from fedsense.data.questions import AmbiguousInputError
from fedsense.data.times.dates import DAY, HOUR, Moments
from fedsense.data.times.time_words import REGIONS
from fedsense.data.times.zone_words import Zone, zone_in_cell, zone_names


def with_zone_column(moments: Moments, column: pl.Series, series: list[pl.Series]) -> Moments:
    """Where each row names its zone, as "EDT", "+02:00" or "Europe/Rome"."""
    cells = column.cast(pl.String)
    values = cells.drop_nulls().unique().to_list()
    offset = pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    # Beside CDT, the CST of North America is meant.
    known = {"CST": Zone(-6 * HOUR)} if "CDT" in values else {}
    for value in values if len(values) <= 40 else ():
        zone = known.get(value) or zone_in_cell(value)
        if zone.offset is not None:
            offset = offset.set((cells == value).fill_null(False), zone.offset)
        elif zone.name:
            offset = _offsets(moments, zone.name, series).zip_with(cells == value, offset)
    return Moments(moments.clock, offset) if offset.count() else moments


def locate(
    moments: Moments, stated: Zone, own: str | None, series: list[pl.Series], subject: str
) -> Moments:
    """With offsets from the file or else from the owner's zone, and on that zone's clock.

    `series` are the columns that tell one sensor's rows from another's.
    """
    clock, offset, region = moments.clock, moments.offset, None
    if offset is None or offset.null_count() > clock.null_count():
        region = stated.name or own
        if stated == Zone(0) or (
            stated.offset is not None and not _follows(clock, region, stated.offset)
        ):
            found, region = pl.repeat(stated.offset, len(clock), dtype=pl.Int64, eager=True), None
        elif region:
            found = _offsets(moments, region, series)
        elif offset is not None:
            raise ask_zone(f"{subject}: some times give their zone and some do not")
        elif moments.counted is not None and (moments.counted > DAY).any():
            raise ask_zone(f"{subject} has a day of 25 hours, which only its time zone can place")
        else:
            return moments
        offset = found if offset is None else offset.fill_null(found)
    if (zone := own or region) is None:
        return Moments(clock, offset)
    utc = clock - offset
    local = utc.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    clock = local.dt.replace_time_zone(None).to_physical()
    return Moments(clock, clock - utc)


def doubled_hours(clock: pl.Series) -> pl.Series:
    """The rows in an hour that is there twice, on a night when some zone's clocks went back."""
    # Clocks change early on a Sunday, and 4 January 1970 was one.
    nights = ((clock - 3 * DAY) % (7 * DAY) < 6 * HOUR).arg_true()
    for zone in REGIONS if len(nights) else ():
        if (found := _doubled(clock.gather(nights), zone)).any():
            return nights.filter(found)
    return nights.clear()


def ask_zone(question: str, *likeliest: str) -> AmbiguousInputError:
    known = [name for name in likeliest if name in zone_names()]
    return AmbiguousInputError(
        question, "time_zone", dict.fromkeys([*known, *sorted(zone_names())])
    )


def _follows(clock: pl.Series, zone: str | None, lead: int) -> bool:
    """Whether a clock said to keep one `lead` skips or doubles an hour just as `zone` does."""
    if zone is None:
        return False
    early, late = _both_ways(clock, zone)
    if early.null_count() > clock.null_count() or not ((clock - early) == lead).any():
        return False
    if (early != late).any():
        return bool(_doubled(clock, zone).any())
    # In spring, readings an hour apart or less are further apart on the clock.
    rows = pl.DataFrame({"clock": clock, "utc": early}).drop_nulls().unique().sort("utc")
    gaps = rows.select(pl.all().diff())
    usual = gaps["utc"].median()
    return bool(
        gaps.filter(
            pl.col("clock") > pl.col("utc"), pl.col("utc") <= pl.min_horizontal(usual, HOUR)
        ).height
    )


def _doubled(clock: pl.Series, zone: str) -> pl.Series:
    """Which rows lie in an hour that `zone` doubles, and that has more rows than its neighbours."""
    early, late = _both_ways(clock, zone)
    hours, found = clock // HOUR, clock.is_null() & False
    for hour in hours.filter(early != late).unique():
        inside = clock.filter(hours == hour)
        around = max((hours == hour + side).sum() for side in (-1, 1))
        steps = inside.diff()
        if len(inside) > 1.4 * around > 0 and not ((steps > 0).all() or (steps < 0).all()):
            # Where times mark the ends of intervals, the hour's end is there twice too.
            found |= clock.is_between(hour * HOUR, (hour + 1) * HOUR)
    return found


def _both_ways(clock: pl.Series, zone: str) -> list[pl.Series]:
    naive = clock.cast(pl.Datetime("us")).dt
    return [
        naive.replace_time_zone(zone, ambiguous=side, non_existent="null").to_physical()
        for side in ("earliest", "latest")
    ]


def _offsets(moments: Moments, zone: str, series: list[pl.Series]) -> pl.Series:
    clock = moments.clock if moments.counted is None else moments.clock - moments.counted
    offset = _by_order(clock, zone, series)
    if offset.min() == offset.max() and offset.null_count() == clock.null_count():
        return offset
    # The end of an interval may be written in the time that held during it, as 02:00 in spring.
    at_ends = _by_order(clock - 1, zone, series)
    if offset.eq_missing(at_ends).all():
        return offset
    return max(offset, at_ends, key=lambda own: (clock - own).drop_nulls().n_unique())


def _by_order(clock: pl.Series, zone: str, series: list[pl.Series]) -> pl.Series:
    """The zone's lead at each time. An hour that it doubles is told apart by the order of rows."""
    early, late = _both_ways(clock, zone)
    doubled = (early != late).arg_true()
    if len(doubled):
        keys = {f"key {at}": column for at, column in enumerate(series)}
        rows = pl.DataFrame({"clock": clock, "night": clock // DAY, **keys})[doubled]
        newest_first = (clock.diff() < 0).sum() > (clock.diff() > 0).sum()
        onward = -pl.col("clock") if newest_first else pl.col("clock")
        again = (onward <= onward.cum_max().shift()).fill_null(False).over("night", *keys)
        second = doubled.filter(rows.select(again != newest_first).to_series())
        early = early.scatter(second, late.gather(second))
    return clock - early
