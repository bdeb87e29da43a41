"""Made-up readings in the shapes that real devices and portals export."""

import json
from datetime import datetime, timedelta

import pytest

from fedsense.data.loading import load_inputs
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions
from tests.core.data.reading import hours, read, task

DAY = datetime(2024, 1, 30)
HOME_ASSISTANT = [
    "entity_id,state,last_changed",
    "sensor.hall_temperature,20.0,2024-01-30T00:10:00.000Z",
    "sensor.hall_temperature,21.0,2024-01-30T00:40:00.000Z",
    "sensor.hall_temperature,unavailable,2024-01-30T02:20:00.000Z",
    "sensor.hall_temperature,19.0,2024-01-30T04:05:00.000Z",
    "binary_sensor.door,on,2024-01-30T00:15:00.000Z",
    "binary_sensor.door,off,2024-01-30T04:15:00.000Z",
]


def values(path, data, **options):
    return [value for _, value in read(path, data, **options)]


def test_home_assistant_entities_become_columns_and_can_hold_their_state(save):
    path, data = save(HOME_ASSISTANT), task("temp", features=["temp", "door"], step="1h", max_gap=0)
    columns = {"temp": "sensor.hall_temperature", "door": "binary_sensor.door"}
    plain = load_inputs(path, data, ReadOptions(columns=columns))
    assert plain.inputs()[:, 0].tolist() == [[20.5, 1], [19, 0]]
    held = load_inputs(path, data, ReadOptions(columns=columns, hold="1d"))
    assert held.inputs()[:, 0].tolist() == [[20.5, 1], [21, 1], [21, 1], [19, 0]]


def test_long_form_takes_each_quantitys_unit_from_its_rows(save):
    rows = [f"{t},{cells}" for t in hours(3) for cells in ("temperature,50,f", "pm25,7,µg/m³")]
    path = save(["datetimeUtc,parameter,value,unit", *rows])
    assert values(path, task("temperature", units={"temperature": "°C"})) == [10] * 3
    assert values(path, task("pm25", units={"pm25": "mg/m3"})) == [0.007] * 3


@pytest.mark.parametrize("header", ["sensor_id", "room"])
def test_two_sensors_in_one_column_are_not_averaged_unasked(save, header):
    path = save([f"time,{header},power", *(f"{t},{s}" for t in hours(9) for s in ("a,1", "b,5"))])
    with pytest.raises(AmbiguousInputError) as asked:
        read(path)
    assert (asked.value.option, asked.value.answers) == (f"where.{header}", ("a", "b", "*"))
    assert values(path, task(), where={header: "b"}) == [5] * 9
    assert values(path, task(), where={header: "*"}) == [3] * 9
    assert values(path, task(group=header)) == [1] * 9 + [5] * 9


def test_overlapping_exports_of_one_meter_join(save):
    for name, part in (("old", slice(20)), ("new", slice(5, None))):
        rows = [f"{time},{n}" for n, time in enumerate(hours(30))][part]
        path = save(["time,power", *rows], f"meter/{name}.csv")
    assert values(path.parent, task()) == list(range(30))


def test_sensor_logger_keeps_a_file_for_each_sensor(save):
    for name, x in (("Accelerometer", 1), ("Gyroscope", 2)):
        rows = [f"{17 * 10**17 + n * 10**7 + x},{n / 100},0,0,{x}" for n in range(20)]
        save(["time,seconds_elapsed,z,y,x", *rows], f"walk/{name}.csv")
    folder = save("version,device name\n3,phone\n", "walk/Metadata.csv").parent
    data = task("Gyroscope.x", features=["Accelerometer.x", "Gyroscope.x"], step="20ms")
    assert load_inputs(folder, data).readings.tolist() == [[1, 2]] * 10
    with pytest.raises(AmbiguousInputError, match="several files"):
        read(folder, task("x"))
    assert values(folder, task("x"), sheet="Gyroscope") == [2] * 20


def test_phyphox_recordings_each_start_their_own_clock(save):
    for run in (1, 2):
        rows = [f"{n / 50:.9E}\t{run * 9.80665:.9E}".replace(".", ",") for n in range(3)]
        path = save(['"Time (s)"\t"Acceleration x (m/s^2)"', *rows], f"runs/run{run}.csv")
    data = task("acceleration_x", units={"acceleration_x": "g"}, window=3)
    assert values(path.parent, data) == [1, 2]


@pytest.mark.parametrize(
    "labels",
    [
        [f"{n // 2:02}:{n % 2 * 30:02}" for n in range(48)],
        [f"{n // 2:02}:{n % 2 * 30:02}" for n in range(1, 49)],
        [f"{n // 2:02}:{n % 2 * 30:02} - {n // 2:02}:{n % 2 * 30 + 29}" for n in range(48)],
        [f"HH{n}" for n in range(1, 49)],
    ],
    ids=["starts", "ends", "ranges", "numbers"],
)
def test_one_row_a_day(save, labels):
    rows = [
        ",".join(map(str, [7, f"{30 + d}/01/2024", *range(48 * d, 48 * d + 48), 0])) for d in (0, 1)
    ]
    path = save(["Account,123", ",".join(["Meter", "Date", *labels, "Total"]), *rows])
    assert read(path) == [(DAY + timedelta(minutes=30 * n), n) for n in range(96)]


def test_a_utilitys_energy_adds_up_over_a_step_or_becomes_power(save):
    rows = [
        f"Electric usage,2024-01-30,0{h}:{m},0{h}:59,500,Wh,$0.08,"
        for h in (0, 1)
        for m in ("00", 30)
    ]
    path = save(["Name,A", "", "TYPE,DATE,START TIME,END TIME,USAGE,UNITS,COST,NOTES", *rows])
    assert values(path, task("usage", step="1h", units={"usage": "kWh"}, totals="usage")) == [1, 1]
    assert values(path, task("usage", step="30m", units={"usage": "kW"})) == [1] * 4


def test_a_counter_gives_the_amount_in_each_step(save):
    totals = [90_000_000.1, 90_000_000.3, 90_000_000.6, 0.0, 0.5]
    path = save(["time,power (kWh)", *(f"{t},{v}" for t, v in zip(hours(5), totals, strict=True))])
    data = task(units={"power": "W"}, max_gap=0)
    assert values(path, data, counters="power") == [200, 300, 500]


def test_entsoe_prices_cross_the_spring_change(save):
    cells = {1: "50.1", 2: "", 3: "n/e", 4: "-3.5"}
    rows = [f'"31.03.2024 0{h}:00 - 31.03.2024 0{h + 1}:00","{v}","EUR",' for h, v in cells.items()]
    path = save(['"MTU (CET/CEST)","Day-ahead Price [EUR/MWh]","Currency","BZN|DE-LU"', *rows])
    expected = list(zip(hours(3, datetime(2024, 3, 31)), [50.1, 50.1, -3.5], strict=True))
    assert read(path, task("Day-ahead price", step="1h")) == expected


def test_a_loggers_four_header_rows(save):
    header = [
        '"TOA5","Shed","CR300","7","Std.9"',
        '"TIMESTAMP","RECORD","AirT"',
        '"TS","RN","Deg F"',
    ]
    path = save([*header, '"","","Avg"', *(f'"{t}",{n},41' for n, t in enumerate(hours(4)))])
    assert values(path, task("AirT", units={"AirT": "degC"})) == [5] * 4


def test_purpleair_names_its_unit_without_brackets(save):
    path = save(["UTCDateTime,mac_address,current_temp_f", "2024/01/30T00:00:00z,8:3a:8d:b,68"])
    data = task("temp", units={"temp": "°C"})
    assert read(path, data, columns={"temp": "current_temp_f"}) == [(DAY, 20)]


def test_the_k_of_kwh_is_kept(save):
    path, data = save(["time,meter_kWh", f"{DAY},2"]), task("use", units={"use": "Wh"})
    assert values(path, data, columns={"use": "meter_kWh"}) == [2000]


def test_the_owners_unit_overrules_the_header_and_a_wrong_one_is_refused(save):
    path, data = save(["time,air (kWh)", f"{DAY},29.92"]), task("air", units={"air": "hPa"})
    with pytest.raises(AmbiguousInputError, match="from kWh to hPa"):
        read(path, data)
    assert values(path, data, units={"air": "inHg"}) == [pytest.approx(1013.2, abs=0.1)]
    with pytest.raises(AmbiguousInputError, match="cannot convert"):
        read(path, data, units={"air": "9**9**9**9"})
    with pytest.raises(BadInputError, match="did you mean 'air'"):
        read(path, data, units={"aire": "inHg"})


def test_a_sites_details_give_units_and_the_zone(save):
    flags = range(60)
    names = ["Site,Time Zone,Power Units", *(f"Flag {n}" for n in flags)]
    details = [",".join(names), ",".join(["Shed,-7,W", *("Clear" for _ in flags)])]
    path = save([*details, "time,Power,Volts", *(f"{t},500,230" for t in hours(3, DAY))])
    found = read(path, task(units={"power": "kW"}), time_zone="UTC")
    assert found == [(time, 0.5) for time in hours(3, DAY + timedelta(hours=7))]


@pytest.mark.parametrize(("unit", "size"), [("kWh", 1), ("kW", 2)])
def test_whole_days_from_half_past_midnight_are_stamped_at_their_ends(save, unit, size):
    rows = [f"{DAY + timedelta(minutes=30 * (n + 1))},{n // 2 % 3 * size}" for n in range(48)]
    data = task("use", step="1h", units={"use": "kWh"}, totals=["use"])
    assert values(save([f"time,use ({unit})", *rows]), data) == [0, 2, 4] * 8


def test_registers_that_take_turns_are_offered_as_one(save):
    rows = [
        f"{time},{way} {'day' if 7 <= time.hour < 22 else 'night'},{power}"
        for time in hours(48, DAY)
        for way, power in (("Import", 5), ("Export", 1))
    ]
    path = save(["time,register,power", *rows])
    with pytest.raises(AmbiguousInputError) as asked:
        read(path)
    assert asked.value.answers[:3] == ("Export*", "Import*", "Export day")
    assert values(path, task(), where={"register": "Import*"}) == [5] * 48


@pytest.mark.parametrize(
    "heading",
    [
        [",Mains [W],,Air (°C)", "time,night,power,inside"],
        ["Shed,V,W,°C", "time,night,power,inside"],
        ["time,night,power (real power in watts),inside"],
    ],
)
def test_units_above_the_names_or_in_a_description(save, heading):
    path = save([*heading, *(f"{time},1,500,20" for time in hours(3))])
    assert values(path, task(units={"power": "kW"})) == [0.5] * 3


def test_a_column_of_zones_is_no_time_of_day(save):
    path = save(["date,Time Zone,power", *(f"2024/05/0{n},UTC+01:00,{n}" for n in (1, 2, 3))])
    assert values(path, task()) == [1, 2, 3]


def test_a_total_that_rests_at_night_names_no_sensors(save):
    powers = [0] * 28 + [10, 60, 20, 70] * 5
    rows = [f"{t},{powers[n]},{sum(powers[: n + 1])}" for n, t in enumerate(hours(48))]
    assert values(save(["time,power,yield", *rows]), task()) == powers


def test_one_row_in_the_skipped_hour_does_not_put_the_zone_in_doubt(save):
    clocks = ("01:15", "01:30", "01:45", "02:00", "03:00", "03:15")
    path = save(["time,power", *(f"2025-03-30 {clock},{n}" for n, clock in enumerate(clocks))])
    assert values(path, task(), time_zone="Europe/Rome") == [0, 1, 2, 4, 5]


def test_a_monthly_report_gives_its_month_and_units_in_the_title(save):
    heading = ["SUMMARY for FEB. 2024", "", "TEMPERATURE (F), RAIN (in)", ""]
    rows = [f" 0{day}  50.0  60.0  15:00  40.0  0{day}:30" for day in range(1, 9)]
    path = save([*heading, "DAY  TEMP  HIGH  TIME  LOW  TIME", "-" * 32, *rows])
    found = read(path, task("temp", units={"temp": "°C"}))
    assert found == [(datetime(2024, 2, day), 10) for day in range(1, 9)]


def test_names_that_begin_in_the_row_above(save):
    path = save([",Hi,Low,In", "time,Temp,Temp,Hum", *(f"{time},9,4,50" for time in hours(3))])
    assert values(path, task("low temp")) == [4] * 3


def test_a_word_for_no_reading_makes_no_category_even_in_most_rows(save):
    rows = [f"{time},1,{'MM' if n % 4 else n}" for n, time in enumerate(hours(60))]
    path, data = save(["time,power,air", *rows]), task(features=["air"], max_gap=0)
    with pytest.raises(AmbiguousInputError, match="'MM' in 'air' is not a number"):
        read(path, data)
    assert values(path, data, unreadable="skip") == list(range(0, 60, 4))


def test_each_series_of_a_document_describes_its_unit(save):
    series = [
        {
            "name": name,
            "variable": {"unit": {"unitCode": unit}},
            "values": [{"time": str(time), "value": 10} for time in hours(3)],
        }
        for name, unit in (("depth", "ft"), ("power", "kW"))
    ]
    path = save(json.dumps({"series": series}), "river.json")
    assert values(path, task("depth", units={"depth": "m"})) == [3.048] * 3
