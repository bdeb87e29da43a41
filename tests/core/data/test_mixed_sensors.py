from datetime import timedelta

import pytest

from fedsense.data.questions import AmbiguousInputError
from tests.core.data.reading import START, hours, read, task

HOURLY = task(step="1h")


def rows(source, level, count=48, minutes=20, offset=0):
    times = (START + timedelta(minutes=offset + minutes * at) for at in range(count))
    return [f"{time},{source},{level + at % 3}" for at, time in enumerate(times)]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("Unit", rows(1, 10), rows(2, 50)),
        ("Messstelle", rows("cellar", 10, count=2), rows("roof", 50, count=2)),
        ("Messstelle", rows("cellar", 10), rows("roof", 50, offset=7)),
        ("addr", rows(40, 10), rows(41, 50, offset=7)),
        ("room", rows("hall", 10), rows("porch", 10, offset=7)),
        ("sensor", rows("fast", 10, 600, minutes=1), rows("slow", 50, 8, 60, offset=0.5)),
        ("sensor", rows("old", 10, 600), rows("new", 50, 600, offset=20 * 594 + 7)),
    ],
)
def test_sensors_that_report_side_by_side_are_asked_about(save, header, first, second):
    path = save([f"time,{header},power", *first, *second])
    with pytest.raises(AmbiguousInputError) as asked:
        read(path, HOURLY)
    one = first[0].split(",")[1]
    assert asked.value.option == f"where.{header}"
    assert one in asked.value.answers
    assert max(value for _, value in read(path, HOURLY, where={header: one})) <= 12


@pytest.mark.parametrize(
    ("header", "source"),
    [
        ("sensor", lambda at: "old" if at < 50 else "new"),
        ("hour", lambda at: at % 24),
        ("state", lambda at: "on" if at % 24 in (1, 3, 4, 9, 11, 13, 20) else "off"),
        ("wind", lambda at: "NESW"[at % 4]),
    ],
)
def test_a_replaced_sensor_and_ordinary_columns_are_not(save, header, source):
    power = [100 * (at % 24 in (1, 3, 4, 9, 11, 13, 20)) for at in range(96)]
    lines = [f"{time},{source(at)},{power[at]}" for at, time in enumerate(hours(96))]
    assert [value for _, value in read(save([f"time,{header},power", *lines]), HOURLY)] == power


def test_sensors_are_told_apart_within_a_group_but_not_across_groups(save):
    data, lines = task(step="1h", group="trial"), [*rows("a", 10), *rows("b", 50, offset=7)]
    with pytest.raises(AmbiguousInputError, match=r"where\.device"):
        read(save(["trial,time,device,power", *(f"1,{line}" for line in lines)]), data)
    apart = (f"{at // 48},{line}" for at, line in enumerate(lines))
    assert {value for _, value in read(save(["trial,time,device,power", *apart]), data)} == {11, 51}
