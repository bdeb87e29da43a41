"""What the lines above a header, and the columns beside the readings, say about them."""

from datetime import datetime, timedelta

import pytest

from fedsense.data.questions import AmbiguousInputError
from fedsense.data.steps import load_steps
from tests.core.data.reading import hours, read, task

DAY = datetime(2024, 1, 30)


@pytest.mark.parametrize(
    ("legend", "total"),
    [
        ("(in 0.1 mm) (-1 for <0.05 mm)", 1.8),
        ("(in 0.1 mm), -1 = trace", 1.8),
        ("(in 0.1 mm), corrected by -1 for wind", 0),
    ],
)
def test_a_legends_code_for_a_trace_is_no_negative_amount(save, legend, total):
    rows = [f"{time},{3 if time.hour < 6 else -1}" for time in hours(24, DAY)]
    path = save([f"R = Amount {legend}", "", "time,R", *rows])
    data = task("rain", step="1d", units={"rain": "mm"}, totals="rain")
    assert read(path, data, columns={"rain": "R"}) == [(DAY, total)]


@pytest.mark.parametrize(
    ("name", "litres"), [("water usage dl", 2), ("Volume (hL)", 2000), ("water_cl", 0.2)]
)
def test_litres_with_a_prefix(save, name, litres):
    path, data = save([f"time,{name}", f"{DAY},20"]), task("water", units={"water": "L"})
    assert read(path, data, columns={"water": name}) == [(DAY, litres)]


@pytest.mark.parametrize(
    ("name", "cell", "minutes"),
    [
        ("Timezone offset (mins)", 345, 345),
        ("utc_offset_minutes", -60, -60),
        ("GMT offset (h)", 2, 120),
        ("tz_offset_seconds", 3600, 60),
        ("offset (min)", 60, 0),
    ],
)
def test_a_column_of_offsets_that_names_its_unit(save, name, cell, minutes):
    path = save([f"time,{name},power", *(f"{time},{cell},1" for time in hours(3, DAY))])
    assert read(path) == [(time, 1) for time in hours(3, DAY - timedelta(minutes=minutes))]


def recording(heading, first=60):
    rows = [f"{first + 60 * n},{n},50,3" for n in range(5)]
    return [*heading, "", "Elapsed Time [s],power,humidity,flow", *rows]


@pytest.mark.parametrize(
    "heading",
    [
        ["Calibration Date,2023/05/06", "Test Start Time,14:30:00", "Test Start Date,2024/01/30"],
        ["Start: 30.1.2024 14:30:00"],
        ["Start Date,01/30/2024", "Start Time,2:30:00 PM"],
        ["# start_time = 2024-01-30T16:30:00+02:00"],
    ],
)
def test_elapsed_time_counts_from_a_stated_start(save, heading):
    expected = [(DAY + timedelta(hours=14, minutes=31 + n), n) for n in range(5)]
    assert read(save(recording(heading))) == expected


@pytest.mark.parametrize(
    ("heading", "first"),
    [
        (["Start Date,2024/01/30"], 60),
        (["Start: 2024-01-30 14:30 or thereabouts"], 60),
        (["Start: 2024-01-30 14:30"], 6000),
    ],
    ids=["no time of day", "unknown words", "time since power-on"],
)
def test_elapsed_time_stays_where_its_zero_is_not_known(save, heading, first):
    assert load_steps(save(recording(heading, first)), task()).frame["time"][0] == first


def test_one_recordings_start_is_not_lent_to_another(save):
    for day in (29, 30):
        path = save(recording([f"Start: 2024-01-{day} 14:30"]), f"runs/{day}.csv")
    assert load_steps(path.parent, task()).frame["power"].to_list() == [*range(5)] * 2


@pytest.mark.parametrize("titles", [("Usage",) * 3, ("Usage of meter 7", "Usage", "Usage")])
def test_tables_of_the_same_times_are_numbered_if_no_caption_tells_them_apart(save, titles):
    tables = [
        [title, "time,power", *(f"{time},{power}" for time in hours(9)), ""]
        for title, power in zip(titles, (-1, 5, 4), strict=True)
    ]
    path = save([line for table in tables for line in table])
    with pytest.raises(AmbiguousInputError) as asked:
        read(path)
    assert (asked.value.option, asked.value.answers) == ("where.table", ("1", "2", "3", "*"))
    assert read(path, where={"table": "2"}) == [(time, 5) for time in hours(9)]


def test_a_serial_number_over_every_column_is_no_part_of_the_names(save):
    rows = [f"{time},7,1,2" for time in hours(3)]
    path = save([",SN40417,SN40417,SN40417", "time,power,state,state", *rows])
    assert read(path) == [(time, 7) for time in hours(3)]


def test_an_hourly_column_with_dashes_between_its_readings(save):
    times = [DAY + timedelta(minutes=15 * n) for n in range(48)]
    rows = [f"{time},-,-" if time.minute else f"{time},2,60min" for time in times]
    path = save(["time,power,interval", *rows])
    assert read(path, task(step="1h")) == [(time, 2) for time in hours(12, DAY)]
