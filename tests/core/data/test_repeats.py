"""Readings that share a time are told apart, noted or asked about."""

from datetime import datetime, timedelta

import pytest

from fedsense.data.inspection import inspect
from fedsense.data.questions import AmbiguousInputError
from fedsense.data.steps import load_steps
from fedsense.errors import BadInputError
from tests.core.data.reading import hours, read, task

DAY = datetime(2025, 3, 4)
AMOUNT = task(step="1d", totals="power")


def notes(path, data=None):
    return " ".join(load_steps(path, data or task()).notes)


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    "times",
    [
        hours(60, DAY + timedelta(hours=17)),
        [time for time in hours(48, DAY) if 7 <= time.hour <= 18],
        [DAY + timedelta(minutes=20 * n) for n in range(60, 80)],
    ],
    ids=["day and night", "daylight", "across midnight"],
)
def test_a_twelve_hour_clock_is_read_by_order(save, times, order):
    rows = [f"{time:%Y-%m-%d %I:%M},{n}" for n, time in enumerate(times)]
    path = save(["time,power", *rows[::order]])
    assert read(path) == [(time, n) for n, time in enumerate(times)]
    assert "clock repeats" in notes(path)


def test_a_twelve_hour_clock_for_each_of_two_units(save):
    rows = [
        f"{unit},{size + 100 * (t.hour >= 12)},{t:%Y-%m-%d,%I:%M}"
        for unit, size in (("A", 100), ("B", 500))
        for t in hours(24, DAY)
    ]
    path = save(["Unit,power,Date,Time", *rows])
    with pytest.raises(AmbiguousInputError, match="clock repeats") as asked:
        read(path)
    assert asked.value.option == "where.Unit"
    assert [value for _, value in read(path, where={"Unit": "A"})] == [100] * 12 + [200] * 12


def test_mornings_alone_are_no_twelve_hour_clock(save):
    times = [time for time in hours(48, DAY) if 1 <= time.hour <= 12]
    assert [time for time, _ in read(save(["time,power", *(f"{t},1" for t in times)]))] == times


@pytest.mark.parametrize("count", [3, 24], ids=["no noon or midnight", "sorted as text"])
def test_a_twelve_hour_clock_that_order_cannot_read_is_refused(save, count):
    rows = [f"{time:%Y-%m-%d %I:%M},{time.hour}" for time in hours(count, DAY)]
    with pytest.raises(BadInputError, match="24-hour times"):
        read(save(["time,power", *(sorted(rows) if count == 24 else rows)]))


def test_copies_count_once(save):
    rows = [f"{time},1" for time in hours(24, DAY)]
    path = save(["time,power", *rows, *rows[20:]])
    assert read(path, AMOUNT) == [(DAY, 24)]
    assert "line 26 (and 3 more)" in notes(path)
    assert "line 26 (and 3 more)" in inspect(path).notes[0]


@pytest.mark.parametrize(("answer", "value"), [("average", 3), ("first", 1), ("last", 5)])
def test_two_readings_for_every_time_are_a_question(save, answer, value):
    path = save(["time,power", *(f"{t},{v}" for t in hours(9) for v in (1, 5))])
    with pytest.raises(AmbiguousInputError, match="line 3") as asked:
        read(path)
    assert answer in asked.value.answers
    assert read(path, repeats=answer) == [(time, value) for time in hours(9)]


def test_one_corrected_reading_is_noted_as_a_level_and_asked_about_as_an_amount(save):
    path = save(["time,power", *(f"{t},1" for t in hours(24, DAY)), f"{DAY},3"])
    assert "line 26. They are averaged" in notes(path)
    with pytest.raises(AmbiguousInputError, match="line 26"):
        read(path, AMOUNT)
    assert read(path, AMOUNT, repeats="last") == [(DAY, 26)]
    assert read(path, AMOUNT, repeats="sum") == [(DAY, 27)]


def test_readings_that_come_faster_than_their_clock_are_averaged(save):
    path = save(["time,power", *(f"{DAY + timedelta(seconds=n // 2)},{n}" for n in range(6))])
    assert [value for _, value in read(path)] == [0.5, 2.5, 4.5]
    assert "averaged" in notes(path)


@pytest.mark.parametrize(("day", "hour"), [(datetime(2025, 10, 26), 2), (datetime(2025, 11, 2), 1)])
def test_the_doubled_hour_without_a_zone_is_named(save, day, hour):
    times = sorted([*hours(24, day), day + timedelta(hours=hour)])
    path = save(["time,power", *(f"{time},1" for time in times)])
    assert read(path, AMOUNT) == [(day, 25)]
    assert f"doubled on {day:%Y-%m-%d}" in notes(path, AMOUNT)
