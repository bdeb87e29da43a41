"""However the same readings were saved, they are read alike, or a question is asked."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import xlsxwriter
import zstandard

from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions
from tests.core.data.reading import START, hours, read, task

TIMES, VALUES = hours(5), [1234.5, -2.25, 0.0, 7.0, 8.5]
EXPECTED = list(zip(TIMES, VALUES, strict=True))
ROWS = [f"{time},{value}" for time, value in EXPECTED]
CLEAN = "\n".join(["time,power", *ROWS]) + "\n"


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return content.getvalue()


FILES = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "titles": 'Name,Meter 7\nAddress,"1 Elm St, Leeds"\nAccount,12345\n\n' + CLEAN,
    "comments": "# exported 2024-02-01\n# " + CLEAN,
    "units row": CLEAN.replace("power\n", "power\nUTC,kW\n"),
    "case and unit": CLEAN.replace("time,power", " TIME ,Power [kW]"),
    "unnamed time": CLEAN.removeprefix("time"),
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n") + ",,,\n",
    "total": CLEAN + "Total,1247.75\n",
    "remarks below": CLEAN + "\npower: at the meter (1 h)\nExported by the portal, free to use\n",
    "names that are patterns": CLEAN.replace("\n", ",1,2\n").replace("power,1,2", "power,*,^.*$"),
    "last line unfinished": CLEAN + "2024-0",
    "repeated header": ["time,power", *ROWS[:2], "time,power", *ROWS[2:]],
    "newest first": ["time,power", *ROWS[::-1]],
    "padded quotes": CLEAN.replace(",", ', "').replace("\n", '"\n'),
    "aligned": ["time  power", *(f"{t:%Y-%m-%dT%H:%M} {v:9}" for t, v in EXPECTED)],
    "units in cells": ["time,power", *(f"{row} kW" for row in ROWS)],
    "minus signs": CLEAN.replace("-2.25", "\u22122.25"),
    "json lines": [json.dumps({"time": str(t), "power": v, "tags": [1]}) for t, v in EXPECTED],
    "json": json.dumps([{"time": str(t), "power": str(v)} for t, v in EXPECTED]),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstandard": b"".join(zstandard.compress(line.encode()) for line in CLEAN.splitlines(True)),
    "zip": zipped(readings=CLEAN, device="property,value\nmodel,A7\n"),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_files_as_people_save_them(save, content):
    assert read(save(content)) == EXPECTED


def epoch(time):
    return int(time.replace(tzinfo=UTC).timestamp())


TIME_COLUMNS = [
    ("time", "{t:%Y-%m-%dT%H:%M:%S}.000Z"),
    ("UTCDateTime", "{t:%Y/%m/%dT%H:%M:%S}z"),
    ("created_at", "{t} UTC"),
    ("time", "{ahead:%Y-%m-%dT%H:%M}+05:30"),
    ("time", "{t:%d/%m/%Y %H:%M}"),
    ("time", "{t.month}/{t.day}/{t:%y %I:%M %p}"),
    ("time", '"{t:%a, %d %b %Y %H:%M:%S} GMT"'),
    ("time", '"{t:%B %d, %Y %H:%M}"'),
    ("time", "{t:%d-%b-%y %H:%M}"),
    ("time", "{t:%Y%m%dT%H%M%S}"),
    ("MESS_DATUM", "{t:%Y%m%d%H}"),
    ("MTU", "{t:%d.%m.%Y %H:%M} - {ahead:%d.%m.%Y %H:%M}"),
    ("MTU,Area", '"{t:%d/%m/%Y %H:%M} (UTC) - {ahead:%d/%m/%Y %H:%M} (UTC)","BZN|FR"'),
    ("period", "{t:%Y-%m-%dT%H:%M}Z/{ahead:%Y-%m-%dT%H:%M}Z"),
    ("time", "{t:%a %b %d %H:%M:%S %Y}"),
    ("time", "{ahead:%a %b %d %Y %H:%M:%S} GMT+0530 (India Standard Time)"),
    ("time", "{t:%H:%M %d/%m/%Y}"),
    ("_start,_time", "2024-01-01T05:00:00Z,{t:%Y-%m-%dT%H:%M:%S}.000000000Z"),
    ("Date,Hours", "{t:%d-%m-%Y,%H} - {ahead:%H}"),
    ("timestamp", "{s}"),
    ("timestamp", "{s}000"),
    ("time_stamp", "{s}000000"),
    ("time", "{s}000000000"),
    ("Date", "{days:.4f}"),
    ("Date,Time", "{t:%d/%m/%Y,%H.%M.%S}"),
    ("Time,Date", "{t:%I:%M %p,%Y-%m-%d}"),
    ("Date,End time,Start time", "{t:%Y-%m-%d,%H:59,%H:%M}"),
    ("Date,Interval", "{t:%Y-%m-%d,%H:00-%H:59}"),
    ("Date,Time", "{before:%Y-%m-%d},{ending}:00"),
    ("YYYYMMDD,HH", "{before:%Y%m%d},{ending}"),
    ("Day,Month,Year,Hour", "{t:%d,%m,%Y,%H}"),
]


@pytest.mark.parametrize(("header", "form"), TIME_COLUMNS)
def test_times_as_devices_write_them(save, header, form):
    def written(t):
        before, ahead = t - timedelta(hours=1), t + timedelta(hours=5.5)
        days = epoch(t) / 86400 + 25569
        return form.format(
            t=t, s=epoch(t), days=days, ahead=ahead, before=before, ending=before.hour + 1
        )

    assert read(save([f"{header},power", *(f"{written(t)},{v}" for t, v in EXPECTED)])) == EXPECTED


def test_parquet_and_excel(tmp_path):
    pl.DataFrame({"time": TIMES, "power": VALUES}).write_parquet(tmp_path / "a.parquet")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as methods:
        methods.add_worksheet("About").write_column(0, 0, ["Exported by", "the portal"])
        sheet = methods.add_worksheet("Readings")
        sheet.write(1, 1, "Meter 7")
        sheet.write_row(3, 1, ["Date", "Time", "Power (kW)"])
        day, clock = (methods.add_format({"num_format": form}) for form in ("dd/mm/yy", "hh:mm"))
        sheet.write_column(4, 1, [time.date() for time in TIMES], day)
        sheet.write_column(4, 2, [time.time() for time in TIMES], clock)
        sheet.write_column(4, 3, VALUES)
    assert read(tmp_path / "a.parquet") == read(tmp_path / "a.xlsx") == EXPECTED


def test_a_folder_of_days_settles_the_order_of_dates_together(save):
    for day in (9, 10, 11, 12, 13):
        header = "time,power" if day % 2 else "Time,POWER"
        path = save([header, f"{day}/01/2024,{day}"], f"days/day{day}.csv")
    save("Readings from the shed.\n", "days/README.txt")
    save(b"\0\5\26", "days/._day9.csv")
    assert read(path.parent) == [(datetime(2024, 1, day), day) for day in range(9, 14)]


QUESTIONS = [
    (["time,power", "01/02/2024,1"], "date_order", "day-first", datetime(2024, 2, 1), 1),
    (["time;power", f"{START};1.234"], "decimal", ",", START, 1234),
    (["time,power", f'{START},"1,234"'], "decimal", ",", START, 1.234),
    (["time,power", "20,1", "40,1"], "time_unit", "ms", datetime(1970, 1, 1, 0, 0, 0, 20000), 1),
    (f"time,power,°C\n{START},1,2\n".encode("cp1252"), "encoding", "cp1252", START, 1),
    (CLEAN.encode("utf-16"), "encoding", "utf-16", START, 1234.5),
    (CLEAN.replace("power", "watts"), "columns.power", "watts", START, 1234.5),
    (["time,power,power", f"{START},1,2"], "columns.power", "power [#3]", START, 2),
    (CLEAN.replace("1234.5", "about 9"), "unreadable", "skip", TIMES[1], -2.25),
    (CLEAN.replace("01-30 22", "02-30 22"), "unreadable", "skip", TIMES[1], -2.25),
    (CLEAN + f"{START},1,5\n", "unreadable", "skip", START, 1234.5),
    (CLEAN.replace("22:00:00", "22:00:00Z"), "time_zone", "UTC", START, 1234.5),
]  # fmt: skip


@pytest.mark.parametrize(("content", "option", "answer", "time", "value"), QUESTIONS)
def test_a_question_names_an_option_whose_answer_settles_it(
    save, content, option, answer, time, value
):
    path = save(content)
    with pytest.raises(AmbiguousInputError) as asked:
        read(path)
    question = pickle.loads(pickle.dumps(asked.value))
    assert question.option == option
    assert answer in question.answers
    options = ReadOptions.parse(ReadOptions().with_answer(option, answer).to_bytes())
    assert read(path, **options.model_dump())[0] == (time, value)


def test_a_bad_cell_far_down_is_named_with_its_line(save):
    path = save(["A title", "power", *map(str, range(2000)), "12..5"])
    with pytest.raises(BadInputError, match=r"line 2003: '12\.\.5' in 'power'"):
        read(path, task(time=()))


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("3 -200 4", {}, [3, 4]),
        ("3 -9999 -999 9999.9 4", {}, [3, 4]),
        ("3 n/a #DIV/0! - inf 1e300 4", {}, [3, 4]),
        ("90 -200 -150", {}, [90, -200, -150]),
        ("3 -200 4", {"missing": []}, [3, -200, 4]),
        ("3 0 ERR 4", {"missing": [0, "ERR"]}, [3, 4]),
        ("on off ON", {}, [1, 0, 1]),
        ("1,5 2,25 3", {}, [1.5, 2.25, 3]),
    ],
)
def test_missing_values_in_one_column(save, cells, options, expected):
    assert read(save(["power", *cells.split()]), task(time=(), max_gap=0), **options) == expected


def test_a_label_that_sounds_like_a_total_is_kept(save):
    assert read(save(["fan,power", "low,1", "max,2", "max,3"]), task(time=())) == [1, 2, 3]


def test_months_are_steps_although_their_lengths_differ(save):
    path = save(["Month,power", "Jan 2024,1", "Feb 2024,2", "Mar 2024,3"])
    assert read(path, task(window=3)) == [(datetime(2024, 3, 1), 3)]


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_both_of_the_doubled_hours_are_kept(save, order):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = [f"2024-10-27 {clock},{n}" for n, clock in enumerate(clocks)][::order]
    first = datetime(2024, 10, 26, 23, 30)
    expected = [(first + timedelta(minutes=30 * n), n) for n in range(6)]
    assert read(save(["time,power", *rows]), time_zone="Europe/Rome") == expected
    assert read(save(["MTU (CET/CEST),power", *rows])) == expected


@pytest.mark.parametrize(
    ("last", "value"), [("1.234", 1234), ("1.234,5", 1234.5), ("1,234", 1.234)]
)
def test_thousands_far_down_among_decimal_commas_are_no_fractions(tmp_path, last, value):
    cells = ["12,5"] * 1999 + [last]
    rows = [f"{at:%d.%m.%Y %H:%M};{cell}" for at, cell in zip(hours(2000), cells, strict=True)]
    (path := tmp_path / "meter.csv").write_text("\n".join(["time;power", *rows]))
    assert [found for _, found in read(path)[-2:]] == [12.5, value]
