"""The counts that the traffic example is made of."""

import polars as pl

from fedsense_lab.traffic import streets


def test_public_counts_end_before_the_streets_begin_and_nights_keep_their_day():
    tables = dict(streets())
    public, own = tables["public-3"], tables["street-01"]
    assert public["time"].max() < own["time"].min()
    # Karangahape Road is busiest after midnight on Saturday and Sunday.
    nights = public.filter(pl.col("time").dt.hour() == 1).group_by(day=pl.col("time").dt.weekday())
    assert {*nights.agg(pl.col("count").median()).top_k(2, by="count")["day"]} == {6, 7}
