"""From the times on a clock to moments that never repeat."""

import re
from zoneinfo import available_timezones

import polars as pl

from fedsense.data.dates import DAY, Moments
from fedsense.data.questions import AmbiguousInputError

_ZONES_IN_HEADERS = {
    "CET/CEST": "Europe/Brussels",
    "EET/EEST": "Europe/Helsinki",
    "WET/WEST": "Europe/Lisbon",
}


def locate(
    moments: Moments, header: str, zone: str | None, series: list[pl.Series], subject: str
) -> Moments:
    """With offsets from the header or the owner's `zone`, and on that zone's clock.

    `series` are the columns that tell one sensor's rows from another's.
    """
    if moments.offset is None or moments.offset.null_count() > moments.clock.null_count():
        named = [known for name, known in _ZONES_IN_HEADERS.items() if name in header]
        if re.search(r"(?i)(utc|gmt)(?![a-z]*\s*[-+])", header):
            named.append("UTC")
        written_in = named[0] if named else zone
        if written_in is None and moments.offset is None:
            return moments
        if written_in is None:
            question = f"{subject}: some times give their zone and some do not"
            raise AmbiguousInputError(question, "time_zone", sorted(available_timezones()))
        moments = _localised(moments, written_in, series)
    if zone is None or moments.offset is None:
        return moments
    utc = moments.clock - moments.offset
    local = utc.cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    clock = local.dt.replace_time_zone(None).to_physical()
    return Moments(clock, clock - utc)


def _localised(moments: Moments, zone: str, series: list[pl.Series]) -> Moments:
    """An hour that daylight saving doubles is told apart by the order of the rows."""
    clock = moments.clock
    naive = clock.cast(pl.Datetime("us")).dt
    early, late = (
        naive.replace_time_zone(zone, ambiguous=side, non_existent="null").to_physical()
        for side in ("earliest", "latest")
    )
    doubled = (early != late).arg_true()
    if len(doubled):
        keys = {f"key {at}": column for at, column in enumerate(series)}
        rows = pl.DataFrame({"clock": clock, "night": clock // DAY, **keys})[doubled]
        newest_first = (clock.diff() < 0).sum() > (clock.diff() > 0).sum()
        onward = -pl.col("clock") if newest_first else pl.col("clock")
        again = (onward <= onward.cum_max().shift()).fill_null(False).over("night", *keys)
        second = doubled.filter(rows.select(again != newest_first).to_series())
        early = early.scatter(second, late.gather(second))
    offset = clock - early
    if moments.offset is not None:
        offset = moments.offset.fill_null(offset)
    return Moments(clock, offset)
