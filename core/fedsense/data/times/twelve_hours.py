"""A clock that runs from 1 to 12 twice a day, and gives no AM or PM."""

from collections.abc import Iterable

import polars as pl

from fedsense.data.times.dates import DAY, HOUR

_HALF = DAY // 2


def has_twelve_hours(clock: pl.Series) -> bool:
    """Whether no hour is 0, or above 12."""
    parts = (clock.gather_every(len(clock) // 101 + 1), clock)
    return all((part % DAY // HOUR).is_between(1, 12).all() for part in parts)


def by_order(clock: pl.Series, keys: Iterable[list[pl.Series]]) -> pl.Series | None:
    """The times on a 24-hour clock, with nulls where the order of the rows does not tell.

    Each of `keys` is a guess at the columns that tell sensors apart. None is for a file that only
    has mornings, or whose rows are in no order.
    """
    if clock.is_sorted() or clock.is_sorted(descending=True):
        return None
    rows = pl.DataFrame({"day": clock // DAY, "time": clock % _HALF, "hour": clock % DAY // HOUR})
    steps = rows["time"].diff()
    newest_first = (steps < 0).sum() > (steps > 0).sum()
    usual = steps.abs().filter(steps != 0).quantile(0.5, "lower")
    # A few rows that are merely out of order can look like anything.
    if not usual or (len(rows) < 8 and (steps % _HALF).n_unique() > 2):
        return None
    for columns in keys:
        named = {f"key {at}": column for at, column in enumerate(columns)}
        own = rows.with_columns(**named)
        found = _halves(own.reverse() if newest_first else own, [*named], 1.5 * usual)
        if found["noons"].max() in (0, 1):
            if not found["proof"].any():
                return None
            later = found["later"].reverse() if newest_first else found["later"]
            return rows["day"] * DAY + rows["time"] + later.cast(pl.Int64) * _HALF
    return None


def _halves(rows: pl.DataFrame, keys: list[str], near: float) -> pl.DataFrame:
    """Rows follow on from each other if they are at most `near` apart."""
    day, time, hour = pl.col("day"), pl.col("time"), pl.col("hour")
    step, days_on = time.diff().over(keys), day.diff().over(keys)
    rows = rows.with_columns(
        noon=((days_on == 0) & (step < 0)).fill_null(False),
        midnight=((days_on == 1) & (step + _HALF <= near)).fill_null(False),
        # The clock goes back, as from 12:30 to 1:00, while the readings go on.
        proof=(days_on == 0) & (hour.diff().over(keys) < 0) & (step % _HALF <= near),
    )
    rows = rows.with_columns(next=pl.col("midnight").shift(-1).over(keys).fill_null(False))
    noons = pl.col("noon").sum().over(*keys, "day")
    after, before = (pl.col(name).any().over(*keys, "day") for name in ("midnight", "next"))
    # A day without its noon is placed by the midnight that it touches.
    later = (
        pl.when(noons > 0)
        .then(pl.col("noon").cum_sum().over(*keys, "day") > 0)
        .when(after != before)
        .then(before)
    )
    return rows.select("proof", noons=noons, later=later)
