"""The time of a row, by the strongest evidence that its file gives."""

from datetime import UTC, datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from fedsense.data.inspection import inspect
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from tests.core.data.reading import hours, read, task

DAY = datetime(2025, 3, 4)
TWO_DAYS = hours(48, DAY)
SPRING, AUTUMN = datetime(2025, 3, 29, 21), datetime(2025, 10, 25, 21)


def numbered(times):
    return [(time, n) for n, time in enumerate(times)]


def lines(header, cells):
    return [*header.split("\n")[:-1], f"{header.split(chr(10))[-1]},power"] + [
        f"{cell},{n}" for n, cell in enumerate(cells)
    ]


def local(time, zone="Europe/Paris"):
    return time.replace(tzinfo=UTC).astimezone(ZoneInfo(zone))


def epoch(time):
    return int(time.replace(tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    ("form", "halves"),
    [
        ("{t:%Y-%m-%d},{t:%I:%M:%S} {half}", "dop.|odp."),
        ("{t:%Y-%m-%d},{t:%I:%M}{half}", "a|p"),
        ("{t:%Y-%m-%d} {t:%I:%M} {half},x", "a.\u00a0m.|p.\u00a0m."),
        ("{t:%Y-%m-%d} {t:%I:%M:%S} {half},x", "πμ|μμ"),
        ("{t:%Y/%m/%d} {half} {t:%I:%M:%S},x", "上午|下午"),
        ("{t:%Y/%m/%d} {half}{t:%I}时00分00秒,x", "上午|下午"),
        ("{t:%Y/%m/%d},{half}{from_zero}:00", "午前|午後"),
        ("{t:%Y}. {t.month}. {t.day}. {half} {t:%I:%M:%S},x", "오전|오후"),
        ("{t:%Y-%m-%d %H:%M} {half},x", "AM|PM"),
        ("{t.day}. März {t:%Y %H:%M} Uhr,x", "|"),
        ("{t.day} de marzo de {t:%Y %H:%M},x", "|"),
    ],
)
def test_times_in_other_languages(save, form, halves):
    cells = [
        form.format(t=t, half=halves.split("|")[t.hour // 12], from_zero=t.hour % 12)
        for t in TWO_DAYS
    ]
    assert read(save(lines("Date,Time", cells))) == numbered(TWO_DAYS)


@pytest.mark.parametrize(
    "form",
    ["{t:%Y-%m-%d},{t:%I:%M} xy", "{t:%Y-%m-%d %I:%M} xy,x", "{t.day} ožujka 2025,{t:%H:%M}"],
)
def test_a_half_of_the_time_that_cannot_be_read_is_not_passed_over(save, form):
    with pytest.raises(BadInputError, match="holds no times"):
        read(save(lines("Date,Time", [form.format(t=t) for t in TWO_DAYS])))


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Datum,Stunde,Minute", "{t:%Y-%m-%d,%H,%M}"),
        ("Jahr,Monat,Tag,Stunde,Minute", "{t:%y,%m,%d,%H,%M}"),
        ("Year,DOY,HrMn", "{t:%Y,%j,%H%M}"),
        ("Date,Time (UTC)", "{t:%Y-%m-%d,%H%M%S}"),
        ("Data,Hora UTC", "{t:%Y/%m/%d,%H%M} UTC"),
        ("TIMESTAMP_START", "{t:%Y%m%d%H%M}"),
        ("Time in YYYY,MM,DD,HH24,MI format", "{t:%Y,%m,%d,%H,%M}"),
        ("Date,Hour", "{t:%Y-%m-%d},{decimal}"),
        ("Date,Time", "{t:%Y-%m-%d,%H.%M}"),
        ("Date,Interval", "{t:%Y-%m-%d},{quarter}"),
        ("Time (hours since 2025-03-04)", "{since}"),
        ("time", "{t:%Y-%m-%d} {from_24}:{t:%M}"),
        ("Date,Time", "{t:%Y-%m-%d},{from_24}:{t:%M}"),
        ("Date,Sunrise,Time", "{t:%Y-%m-%d},06:31,{t:%H:%M}"),
        ("created_at,Reading taken", "{late},{t}"),
        ("date,unix_ms", "{t:%Y-%m-%d},{seconds}000"),
    ],
)
def test_no_time_of_day_is_dropped(save, header, form):
    times = [DAY + timedelta(minutes=15 * n) for n in range(192)]
    cells = [
        form.format(
            t=t, decimal=n % 96 / 4, quarter=n % 96 + 1, since=n / 4, from_24=t.hour or 24,
            late=t + timedelta(minutes=7), seconds=epoch(t),
        )
        for n, t in enumerate(times)
    ]  # fmt: skip
    assert read(save(lines(header, cells))) == numbered(times)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("TIMESTAMP,Batt_TMn", "{t},{event}"),
        ("Date,Time of max gust", "{t:%Y-%m-%d},{event:%H:%M}"),
        ("Date,High,Time,Low,Time", "{t:%Y-%m-%d},9,{event:%H:%M},1,03:10"),
        ("day,coldest", "{t:%Y-%m-%d},{event}"),
        ("Date,Min,Hours", "{t:%Y-%m-%d},3,{event.hour}.7"),
    ],
)
def test_a_day_is_not_timed_by_something_that_happened_in_it(save, header, form):
    days = [DAY + timedelta(days=n) for n in range(4)]
    cells = [form.format(t=t, event=t - timedelta(hours=5 * t.day)) for t in days]
    assert read(save(lines(header, cells))) == numbered(days)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Timestamp,Local", "{s},{t:%Y/%m/%d %H:%M}"),
        ("time,stamp", "{t:%Y-%m-%d %H:%M},{s}000"),
        ("Date,Time,DateTime (UTC)", "{t:%Y-%m-%d,%H:%M},{utc}"),
        ("time,epoch", "{t:%Y-%m-%d %I:%M},{s}"),
        ("time,epoch", "{t.day} listopada {t:%Y %H:%M},{s}"),
        ("datetime,tz_cd", "{t:%Y-%m-%d %H:%M,%Z}"),
        ("time,UTC offset", "{t:%Y-%m-%d %H:%M,%z}"),
        ("time,timezone", "{t:%Y-%m-%d %H:%M},Europe/Paris"),
        ("Time (Europe/Paris)", "{t:%Y-%m-%d %H:%M}"),
        ("Time (CET)", "{t:%Y-%m-%d %H:%M}"),
        ("Time (UTC+1)", "{winter}"),
        ("Time (CET)", "{winter}"),
    ],
)
@pytest.mark.parametrize("start", [SPRING, AUTUMN])
def test_utc_and_stated_zones_carry_a_file_across_a_change_of_the_clocks(save, header, form, start):
    times = hours(20, start)
    cells = [
        form.format(t=local(t), s=epoch(t), utc=t, winter=t + timedelta(hours=1)) for t in times
    ]
    assert read(save(lines(header, cells))) == numbered(times)


@pytest.mark.parametrize(
    ("header", "form"),
    [("Date,Hour", "{t:%Y-%m-%d},{ending}"), ("Interval end", "{t:%Y-%m-%d} {clock}:00")],
)
def test_a_days_last_hour_counts_for_that_day(save, header, form):
    cells = [form.format(t=t, ending=t.hour + 1, clock=(t.hour + 1) % 24) for t in TWO_DAYS]
    path = save([f"{header},power", *(f"{cell},1" for cell in cells)])
    daily = task(step="1d", totals="power", max_gap=0)
    assert read(path, daily) == [(DAY, 24), (TWO_DAYS[24], 24)]


def test_an_epoch_settles_the_order_of_dates_and_the_local_clock_where_days_begin(save):
    cells = [f"{t:%m/%d/%Y %H:%M},{epoch(t - timedelta(hours=9))}" for t in TWO_DAYS]
    path = save(lines("time,epoch", cells))
    assert [value for _, value in read(path, task(step="1d"))] == [11.5, 35.5]
    assert inspect(path).start == "2025-03-04T00:00:00+09:00"


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
def test_an_offset_in_the_header_comes_before_the_owners_zone(save, start):
    times = hours(8, start)
    path = save(lines('"Date Time, GMT+01:00"', [t + timedelta(hours=1) for t in times]))
    assert read(path, time_zone="Europe/Berlin") == numbered(times)


@pytest.mark.parametrize(
    ("caption", "lead"),
    [
        ("# Time zone: UTC", 0),
        ("All times are in EST", -5),
        ("Site,Time Zone,Height\nShed,-7,3", -7),
        ("Exported 2025-04-01 10:00 UTC", 9),
        ("Time zone: (UTC+08:00) Perth", 9),
    ],
)
def test_a_zone_in_a_caption_comes_before_the_owners(save, caption, lead):
    path = save(lines(f"{caption}\ntime", TWO_DAYS))
    assert read(path, time_zone="Asia/Tokyo")[0] == (DAY - timedelta(hours=lead), 0)


def test_a_clock_that_keeps_winter_time_is_asked_about(save):
    times = hours(8, SPRING)
    path = save(lines("time", [t + timedelta(hours=1) for t in times]))
    with pytest.raises(AmbiguousInputError, match="line 6") as asked:
        read(path, time_zone="Europe/Berlin")
    assert read(path, time_zone=asked.value.answers[0]) == numbered(times)


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
def test_the_ends_of_intervals_across_a_change_of_the_clocks(save, start):
    quarter = timedelta(minutes=15)
    times = [start + n * quarter for n in range(32)]
    cells = [local(t - quarter).replace(tzinfo=None) + quarter for t in times]
    assert read(save(lines("time", cells)), time_zone="Europe/Paris") == numbered(times)


@pytest.mark.parametrize(("day", "periods"), [("2025-03-30", 46), ("2025-10-26", 50)])
def test_a_markets_periods_count_on_through_a_change_of_the_clocks(save, day, periods):
    midnight = datetime.fromisoformat(day)
    cells = [f"{day},{n + 1}" for n in range(periods)]
    cells += [f"{midnight + timedelta(days=1):%Y-%m-%d},{n + 1}" for n in range(48)]
    first = midnight - timedelta(hours=periods == 50)
    path = save(lines("Settlement Date,Settlement Period", cells))
    expected = numbered(first + timedelta(minutes=30 * n) for n in range(len(cells)))
    assert read(path, time_zone="Europe/London") == expected


@pytest.mark.parametrize(
    ("header", "cell"),
    [("Time(dd/mm/yyyy)", "04/03/2025"), ("Date MM-DD-YY", "03-04-25"), ("TT.MM.JJ", "04.03.25")],
)
def test_the_order_of_dates_in_a_header(save, header, cell):
    assert read(save(lines(header, [cell]))) == [(DAY, 0)]


def test_the_cells_overrule_an_order_that_cannot_read_them(save):
    path = save(lines("Date (dd/mm/yyyy)", ["03/04/2025", "03/14/2025"]))
    assert read(path)[0] == (DAY, 0)


@pytest.mark.parametrize("year", ["%y", "%Y"])
def test_dots_may_have_the_month_first(save, year):
    path = save(lines("time", [f"{t:%m.%d.{year} %H:%M}" for t in TWO_DAYS]))
    with pytest.raises(AmbiguousInputError) as asked:
        read(path)
    assert {"day-first", "month-first"} <= set(asked.value.answers)
    assert read(path, date_order="month-first") == numbered(TWO_DAYS)
    path = save(lines("time", [f"{t:%d.%m.{year} %H:%M}" for t in TWO_DAYS]))
    assert read(path) == numbered(TWO_DAYS)


@pytest.mark.parametrize(
    ("at", "strays"),
    [
        (5, ["1970-01-01 00:00:20"]),
        (0, ["2000-01-01 00:00:05", "2000-01-01 01:00:05"]),
        (0, hours(30, datetime(1970, 1, 1))),
        (5, ["2016-01-01 00:00:00", "2016-01-01 01:00:00"]),
        (12, ["2106-02-07 06:28:15", "2106-02-07 07:28:15"]),
        (0, ["2019-07-01 12:00:00"]),
    ],
)
def test_a_stray_date_is_left_out_and_named(save, at, strays):
    times = hours(12, DAY)
    path = save(lines("time", [*times[:at], *strays, *times[at:]]))
    assert [time for time, _ in read(path)] == times
    assert f"Left out readings.csv, line {at + 2}" in inspect(path).notes[0]


@pytest.mark.parametrize("seed", range(4))
def test_with_an_epoch_beside_the_clock_the_order_of_rows_changes_nothing(save, seed):
    random = Random(seed)
    zone = random.choice(["Europe/Paris", "Europe/London", "Asia/Kathmandu"])
    times = hours(40, random.choice([SPRING, AUTUMN]))
    header, *rows = lines(
        "time,epoch", [f"{local(t, zone):%d/%m/%y %H:%M},{epoch(t)}" for t in times]
    )
    rows += ["01/01/70 00:00,0,99", rows[7]]
    random.shuffle(rows)
    assert read(save([header, *rows])) == numbered(times)


def test_an_epoch_of_zero_is_a_stray(save):
    path = save(lines("timestamp", [0, 10, *map(epoch, TWO_DAYS)]))
    assert [time for time, _ in read(path)] == TWO_DAYS


@pytest.mark.parametrize("early", [hours(3, datetime(2019, 1, 1)), hours(72, datetime(2000, 1, 1))])
def test_a_true_early_stretch_is_kept(save, early):
    assert read(save(lines("time", early + TWO_DAYS))) == numbered(early + TWO_DAYS)


@pytest.mark.parametrize(
    ("spans", "gone"),
    [
        (["2025-03-04"], range(24)),
        (["2025-03-04T02:00/2025-03-04 04:00", "2025-03-05T23/"], [2, 3, 4, 47]),
        (["/2025-03-04T01:00Z"], [0, 1, 2]),
        (["2024", "2025-02"], []),
    ],
)
def test_spans_that_the_owner_leaves_out(save, spans, gone):
    found = read(
        save(lines("time", TWO_DAYS)), task(max_gap=0), leave_out=spans, time_zone="Europe/Rome"
    )
    assert [value for _, value in found] == [n for n in range(48) if n not in gone]


@pytest.mark.parametrize("span", ["04/03/2025", "/", "2025-03-05/2025-03-04", "2025-02-30"])
def test_a_span_that_is_none(save, span):
    with pytest.raises(ValueError, match=r"is not a span|ends before"):
        read(save(lines("time", TWO_DAYS)), leave_out=span)


@pytest.mark.parametrize("line", ["# Time reference: Universal time", "time = hour of day (UT)"])
def test_a_legend_states_the_zone(save, line):
    path = save(lines(f"{line}\ntime", TWO_DAYS))
    assert read(path, time_zone="Asia/Tokyo") == numbered(TWO_DAYS)


def test_a_typical_year_keeps_its_months_from_other_years(save):
    times = [
        t.replace(year=1994 if t.month == 4 else 1981) for t in hours(5088, datetime(1981, 1, 1))
    ]
    assert len(read(save(lines("time", times)))) == len(times)


@pytest.mark.parametrize(
    "form",
    [
        "{t.year},{t.month},{t.day},{t.hour},60,{n}",
        "7,{t.year},{t:%j},{t.month},{t.day},{t.hour},{n}",
        "{t:%Y%m%d},{t.hour},{n}",
        "{t:%Y%m%d%H%M},0.5,{n}",
        "{epoch},0.5,{n}",
    ],
)
@pytest.mark.parametrize("title", [[], ["Shed"], ["DEPTHS,2,Near,4,Far,5,Deep,6,Dry,7,Wet"]])
def test_times_in_a_table_without_a_header(save, form, title):
    rows = [form.format(t=t, n=n, epoch=epoch(t)) for t, n in numbered(TWO_DAYS)]
    columns = {"power": f"column {form.count(',') + 1}"}
    assert read(save(title + rows), columns=columns) == numbered(TWO_DAYS)
