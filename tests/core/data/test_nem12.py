from datetime import datetime

import pytest

from fedsense.data.files.table import Table
from fedsense.data.questions import AmbiguousInputError
from fedsense.spec.data import ReadOptions
from tests.core.data.reading import read, task

HEAD = "100,NEM12,202402010000,FROM,TO"


def channel(suffix="E1", unit="KWH", minutes=30, meter="4100000001"):
    return f"200,{meter},E1B1,1,{suffix},N1,M7,{unit},{minutes},"


def day(value, count=48, date="20240130", quality="A", updated=""):
    return f"300,{date},{f'{value},' * count}{quality},,,{updated},"


def daily(path, **options):
    data = task("use", step="1d", units={"use": "kWh"}, totals="use")
    return [value for _, value in read(path, data, **options)]


@pytest.mark.parametrize("head", [[HEAD], [], ["Your usage", HEAD]])
@pytest.mark.parametrize("separator", ",;")
def test_one_channel_needs_no_options(save, head, separator):
    lines = [*head, channel(), day(0.25), day(0.5, date="20240131"), "900"]
    assert daily(save([line.replace(",", separator) for line in lines])) == [12, 24]


def test_channels_and_meters_are_kept_apart(save):
    lines = [HEAD, channel(), day(1), channel("B1", "Wh", 5), day(10, 288)]
    path = save([*lines, channel(meter="4100000002"), day(2), "900"])
    assert daily(path, columns={"use": "B1"}) == [2.88]
    with pytest.raises(AmbiguousInputError, match=r"where\.meter"):
        daily(path, columns={"use": "E1"})
    assert daily(path, columns={"use": "E1"}, where={"meter": "4100000002"}) == [96]


def test_a_new_meter_changes_the_interval_and_the_unit(save):
    path = save(
        [HEAD, channel(), day(0.25), channel(unit="WH", minutes=5), day(50, 288, "20240131")]
    )
    assert daily(path) == [12, 14.4]


def test_intervals_without_a_reading_are_missing_and_not_zero(save):
    path = save([HEAD, channel(), day(0, quality="V"), "400,1,2,N,,", "400,3,48,S14,1,", "900"])
    table = Table(path, ReadOptions())
    assert table.frame["reading"].is_null().arg_true().to_list() == [0, 1]
    assert table.frame["time"][2] == datetime(2024, 1, 30, 1)
    assert table.stated.zone == "UTC+10:00"
    assert "46 readings are the network's estimates" in table.notes[0]


def test_a_day_that_is_sent_again_replaces_its_estimate(save):
    days = [day(1, updated="20240205000000"), day(2, quality="E52", updated="20240131000000")]
    assert daily(save([HEAD, channel(), *days])) == [48]


def test_a_day_with_too_few_readings_is_named(save):
    path = save([HEAD, channel(), day(1), day(1, 47, "20240131")])
    with pytest.raises(AmbiguousInputError, match="line 4 has 47 readings, not 48"):
        daily(path)
    assert daily(path, unreadable="skip") == [48]
