import json
from datetime import UTC, datetime

import pytest

from fedsense.data.inspection import inspect
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from tests.core.data.reading import hours, read, task

TIMES = hours(3, datetime(2024, 1, 30))
TEXT, VALUES = [*map(str, TIMES)], [1.5, 2, 3]
EPOCHS = [int(time.replace(tzinfo=UTC).timestamp()) * 1000 for time in TIMES]
PAIRS = [*zip(TEXT, VALUES, strict=True)]
RECORDS = [{"time": time, "power": value} for time, value in PAIRS]
NAMELESS = [{"ts": time, "value": value} for time, value in zip(EPOCHS, VALUES, strict=True)]

DOCUMENTS = {
    "envelope": {"made": TEXT[0], "data": {"site": {"at": [1, 2, 3, 4], "rows": RECORDS}}},
    "columns": {"hourly": {"time": TEXT, "power": VALUES}},
    "times apart": {"time": EPOCHS, "data": {"power": VALUES}},
    "named rows": {"series": [{"columns": ["time", "power"], "values": PAIRS}]},
    "header row": [["time", "power"], *PAIRS],
    "index": {"columns": ["power"], "index": EPOCHS, "data": [[value] for value in VALUES]},
    "numbered": {"time": dict(enumerate(TEXT)), "power": dict(enumerate(VALUES))},
    "by time": {time: {"power": value} for time, value in PAIRS},
    "each by time": {"power": dict(PAIRS), "volts": dict.fromkeys(TEXT, 230)},
    "each in pairs": {"power": PAIRS, "volts": [[time, 230] for time in TEXT]},
    "each at its own times": {"power": NAMELESS, "volts": NAMELESS[1:]},
    "chart": {"labels": TEXT, "datasets": [{"label": "power", "data": VALUES}]},
    "lists of columns": {"fields": ["time", "power"], "values": [EPOCHS, VALUES]},
    "meters": {"meters": [{"type": kind, "values": NAMELESS} for kind in ("power", "volts")]},
    "hours in days": {
        "days": [{"date": "2024-01-30", "hours": [{"time": t[11:], "power": v} for t, v in PAIRS]}]
    },
    "values in records": [
        {"time": time, "values": [{"name": "power", "value": value}, {"name": "v", "value": 9}]}
        for time, value in PAIRS
    ],
    "records with lists": [record | {"spectrum": [0] * 99} for record in RECORDS],
}


@pytest.mark.parametrize("document", DOCUMENTS.values(), ids=DOCUMENTS)
def test_readings_are_found_wherever_they_lie(save, document):
    assert read(save(json.dumps(document, indent=1))) == list(zip(TIMES, VALUES, strict=True))


@pytest.mark.parametrize(
    ("document", "column"),
    [
        ({"meter": {"unit": "W", "timeUnit": "HOUR", "values": NAMELESS}}, "value"),
        ({"meta": {"units": {"power": "W", "height": "m"}}, "rows": RECORDS}, "power"),
        ({"a_units": {"power": "W"}, "b_units": {"power": "MW"}, "a": RECORDS}, "power"),
        ({"a": {"unit": "W", "list": PAIRS}, "b": {"unit": "V", "list": PAIRS}}, "a"),
        ([{"time": t, "use": {"value": v, "unit": "W"}} for t, v in PAIRS], "use.value"),
    ],
)
def test_a_unit_beside_the_list(save, document, column):
    found = read(save(json.dumps(document)), task(units={"power": "kW"}), columns={"power": column})
    assert [value for _, value in found] == pytest.approx([0.0015, 0.002, 0.003], abs=0.0006)


def test_another_list_is_named_and_can_be_picked(save):
    daily = {"time": ["2024-01-30", "2024-01-31"], "power": [7, 8], "peak": [9, 9]}
    path = save(json.dumps(DOCUMENTS["columns"] | {"daily": daily}))
    assert inspect(path).notes[0].startswith("Left out daily")
    assert [value for _, value in read(path, sheet="daily")] == [7, 8]


def test_files_that_state_different_units_are_not_joined(save):
    for unit in ("W", "kW"):
        path = save(json.dumps({"unit": unit, "rows": RECORDS}), f"days/{unit}.json")
    with pytest.raises(AmbiguousInputError, match="different units for 'power'"):
        read(path.parent)


def test_a_short_entry_is_named(save):
    with pytest.raises(BadInputError, match="entry 2 of rows has 2 values, not 3"):
        read(save(json.dumps({"rows": [[TEXT[0], 1, 2], [TEXT[1], 2]]})))


def test_a_growing_file_loses_only_its_unfinished_line(save):
    lines = "\n".join(map(json.dumps, RECORDS))
    assert read(save(lines[:-3]), growing=True) == list(zip(TIMES, VALUES[:2], strict=False))
    assert len(read(save(json.dumps(DOCUMENTS["envelope"], indent=1)), growing=True)) == 3
