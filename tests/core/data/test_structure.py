"""Uneven rows, captions, further headers, separators and loggers' headings."""

import random
from datetime import datetime

import pytest
import xlsxwriter

from fedsense.data.files.table import Table
from fedsense.data.inspection import inspect
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions
from tests.core.data.reading import hours, read

TIMES = hours(6, datetime(2024, 1, 30))


def rows(form, times=TIMES):
    return [form.format(t=time, n=n + 1) for n, time in enumerate(times)]


def powers(path, **options):
    return [value for _, value in read(path, **options)]


def question(path, **options):
    with pytest.raises(AmbiguousInputError) as asked:
        read(path, **options)
    return asked.value


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("seed", range(5))
def test_a_missing_cell_never_shifts_a_value(save, seed, end):
    draw = random.Random(seed)
    lines = [[time, 20, 55, 1000, -70] for time in hours(30)]
    at = draw.randrange(29)
    del lines[at][draw.randrange(1, 4)]
    path = save(end.join(["time;a;b;c;d", *(";".join(map(str, line)) for line in lines)]))
    found = inspect(path)
    assert [column.mean for column in found.columns[1:]] == [20, 55, 1000, -70]
    assert f"line {at + 2} has 4 cells, not 5" in found.notes[0]


def test_rows_may_end_before_a_remark(save):
    path = save(["time,power,event", *rows("{t},{n}")[:5], f"{TIMES[5]},6,Logged"])
    assert powers(path) == [1, 2, 3, 4, 5, 6]


def test_a_line_that_was_cut_in_a_number_is_left_out(save):
    path = save(["time,power,volts", *rows("{t},21,230")[:5], f"{TIMES[5]},2"])
    assert powers(path) == [21] * 5


def test_many_short_rows_that_fit_two_columns_are_asked_about(save):
    path = save(["time,power,spare", *rows("{t},5")[:3], *rows("{t},5,5")[3:]])
    assert (question(path).option, question(path).answers) == ("uneven_rows", ("skip", "keep"))
    assert (powers(path, uneven_rows="keep"), powers(path, uneven_rows="skip")) == (
        [5] * 6,
        [5] * 3,
    )


def test_surplus_cells_after_a_gap_are_named(save):
    found = inspect(save(["time;power;signal", *rows("{t};4.5;;;-80")]))
    assert [column.mean for column in found.columns] == [None, 4.5, None, -80]
    assert "no name for '-80': read as column 5" in found.notes[0]


def test_surplus_cells_that_may_have_shifted_the_others_are_asked_about(save):
    path = save(["time,power", *rows("{t},1.5")[:3], *rows("{t},2.5,9.5")[3:]])
    assert "line 5 has 3 cells, not 2 (like 2 more: 6, 7)" in question(path).question
    assert powers(path, uneven_rows="keep") == [1.5] * 3 + [2.5] * 3
    assert powers(path, uneven_rows="skip") == [1.5] * 3


ALIKE = {
    "row names": ['"time","power"', *rows('"1{n}","{t}",{n}')],
    "row names and spaces": ['"time" "power"', *rows('"{n}" "{t}" {n}')],
    "comment and spaces": ["# time power", *rows("{t:%Y-%m-%dT%H:%M} {n}")],
    "a title over a unit": ["Shed", "time,power (%)", *rows("{t},{n}")],
    "more comments than rows": [*["# About this site"] * 20, "# time;power", *rows("{t};{n}")],
    "cut after a quote": "\n".join(["time,power", *rows('"{t}",{n}'), '"']),
    "lines in quotes": ['"time,power"', *rows('"{t},{n}"')],
    "captions": [
        *("Day of 2024-01-30", "time,power", *rows("{t},{n}")[:3], "Subtotal,6", ""),
        *("Day of 2024-01-31", "time,power", *rows("{t},{n}")[3:]),
    ],
    "units again": [
        *("time,power", "UTC,kW", *rows("{t},{n}")[:3]),
        *("time,power", "UTC,kW", *rows("{t},{n}")[3:]),
    ],
    "columns swapped": [
        *("time,power,volts", *rows("{t},{n},230")[:3]),
        *("time,volts,power", *rows("{t},230,{n}")[3:]),
    ],
    "a column added": [
        *("time,power", *rows("{t},{n}")[:2]),
        *("time,volts,power", *rows("{t},230,{n}")[2:]),
    ],
    "a restart": [
        *("time,power,volts", *rows("{t},{n},230")[:3]),
        *("", "Power failure,restart 2", "Card ready", *rows("{t},{n},230")[3:]),
    ],
    "a summary first": [
        *("Kind,Count,Longest,Shortest", "Rest,2,8,6", ""),
        *("time,power,,", *rows("{t},{n},,")),
    ],
    "details in a row": ["site,Shed,report,Daily", "", "time,power,,", *rows("{t},{n},,")],
    "another table": ["time,power", *rows("{t},{n}"), "", "Alarm,Count,Limit", "1,2,3"],
}


@pytest.mark.parametrize("lines", ALIKE.values(), ids=ALIKE)
def test_the_same_readings_in_another_structure(save, lines):
    assert read(save(lines)) == list(zip(TIMES, range(1, 7), strict=True))


def test_a_workbook_has_sections_too(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for at, line in enumerate(ALIKE["columns swapped"]):
            sheet.write_row(at, 0, [int(c) if c.isdigit() else c for c in line.split(",")])
    assert powers(tmp_path / "a.xlsx") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("heading", [["Date: {}", "time,power"], ["time,power", "{}"]])
def test_a_caption_gives_the_day_to_times_of_day(save, heading):
    days = ("2024-01-30", "2024-02-02")
    lines = [line.format(day) for day in days for line in (*heading, "01:00,1", "02:00,2")]
    expected = [(datetime.fromisoformat(f"{day} 0{n}:00"), n) for day in days for n in (1, 2)]
    assert read(save(lines)) == expected


def test_captions_tell_meters_apart(save):
    hall, shed = (["time,power", *rows(f"{{t}},{n}", hours(9))] for n in (1, 5))
    path = save(["Meter,Hall", *hall, "", "Meter,Shed", *shed])
    assert question(path).option == "where.section"
    assert powers(path, where={"section": "Meter Shed"}) == [5] * 9


@pytest.mark.parametrize(("mark", "given"), [("\t", "tab"), ("\t", "\\t"), ("~", "~"), (";", ";")])
def test_the_owner_can_set_the_separator(save, mark, given):
    path = save([f"time{mark}power{mark}a,b", *rows(f"{{t}}{mark}{{n}}{mark}1,2,3")])
    assert powers(path, separator=given) == [1, 2, 3, 4, 5, 6]


def test_an_unclear_separator(save):
    assert "separator to '~'" in inspect(save(["time~power", *rows("{t}~1")])).notes[0]
    path = save(["1,5", "2,5"])
    assert question(path).answers == ("comma", "none")
    assert inspect(path, ReadOptions(separator="none")).columns[0].mean == 2
    with pytest.raises(BadInputError, match="one of comma, semicolon, tab"):
        ReadOptions().with_answer("separator", "tabs")


def test_a_logger_says_which_columns_are_totals(save):
    heading = ["TOA5,Shed,CR300,7", "TIMESTAMP,RECORD,Wet,Air", "TS,RN,mm,Deg C", ",,Tot,Smp"]
    stated = Table(save([*heading, *rows("{t},{n},0.2,9")]), ReadOptions()).stated
    assert stated.amounts == stated.ends == {"Wet (mm)"}


def test_a_sites_details_give_the_zone(save):
    details = ["latitude,utc_offset_seconds,timezone", "47.5,-12600,America/St_Johns", ""]
    path = save([*details, "time,power", *rows("{t},{n}")])
    assert Table(path, ReadOptions()).stated.zone == "UTC-03:30"
