"""Amounts, running totals, angles and error codes, on their way to a task's steps."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from click.testing import CliRunner

from fedsense.data.column_defaults import settled
from fedsense.data.loading import column_names, load_examples, load_inputs
from fedsense.data.names import unit_in_name
from fedsense.data.quantities.inference import infer_quantity
from fedsense.data.questions import AmbiguousInputError
from fedsense.data.steps import load_steps
from fedsense.errors import BadInputError
from fedsense.spec.data import Bounds, ReadOptions
from fedsense_cli.main import fedsense
from tests.core.data.reading import task

MONDAY = datetime(2025, 3, 3)


def rows(values, minutes=60, header="energy (kWh)", start=MONDAY):
    """None is a row that is not there."""
    times = (start + timedelta(minutes=minutes * at) for at in range(len(values)))
    pairs = zip(times, values, strict=True)
    return [f"time,{header}", *(f"{time},{value}" for time, value in pairs if value is not None)]


def energy(step="1h", unit="kWh", **settings):
    return task("energy", step=step, units={"energy": unit}, **settings)


def steps(path, data, **options):
    found = load_steps(path, data, ReadOptions(**options)).frame[data.target]
    return [None if value is None else round(value, 4) for value in found]


def notes(path, data, **options):
    return " ".join(load_steps(path, data, ReadOptions(**options)).notes)


NAMES = {
    "amount": [
        *("Consumption (kWh)", "Battery charge (kWh)", "To battery (kWh)", "Night rate (kWh)"),
        *("Storage heater (kWh)", "RAIN", "dailyrainin", "Précipitations (mm)", "Gas (m³)"),
        *("ENERGY.Today", "evaporation (mm)", "steps"),
    ],
    "angle": [
        *("WindDir", "direction (deg)", "wind_deg", "GustAngle", "WD10M", "wave direction"),
        *("Dirección del viento", "Wind (°)"),
    ],
    "level": [
        *("energy (kW)", "Battery energy (kWh)", "energy price", "ENERGY.Voltage", "total power"),
        *("net load", "rain rate", "rainratein", "Rain (mm/h)", "rain (mm/day)", "RAIN_QC"),
        *("strain", "terrain (m)", "Ukraine load", "evaporator temperature", "Snow depth (mm)"),
        *("Water tank (L)", "wind_direction_std (°)", "wind_dir_sin", "compass x", "direction"),
        *("latitude (°)", "temperature °", "Bearing temperature (°C)"),
    ],
}


@pytest.mark.parametrize(("quantity", "names"), NAMES.items())
def test_a_name_and_unit_tell_the_quantity(quantity, names):
    found = {name: infer_quantity(name, unit_in_name(name)) for name in names}
    assert found == dict.fromkeys(names, quantity)


@pytest.mark.parametrize("night", ["", None], ids=["blank", "no row"])
def test_gaps_every_night_are_asked_about_and_never_scaled_up(save, night):
    path = save(rows(([night] * 8 + [1] * 8 + [night] * 8) * 3))
    with pytest.raises(AmbiguousInputError) as asked:
        steps(path, energy("1d"))
    assert (asked.value.option, asked.value.answers) == ("gaps.energy", ("zero", "missing"))
    assert steps(path, energy("1d"), gaps={"energy": "zero"}) == [8, 8, 8]
    assert steps(path, energy("1d"), gaps={"energy": "missing"}) == [None] * 3


def test_a_partly_covered_step_is_missing_and_its_amount_is_named(save):
    path = save(rows([1, 2, 1, 2, 1, None, "", 2, 2, 1, 2, 1, 4], 15))
    assert steps(path, energy()) == [6, None, 6, None]
    assert "7 of energy" in notes(path, energy())


@pytest.mark.parametrize(("day", "hours"), [("2025-03-29", 23), ("2025-10-25", 25)])
@pytest.mark.parametrize("zone", ["Europe/Berlin", None])
def test_a_day_has_the_hours_that_the_clocks_gave_it(save, day, hours, zone):
    berlin = ZoneInfo("Europe/Berlin")
    first = datetime.fromisoformat(day).replace(tzinfo=berlin).astimezone(UTC)
    times = [(first + timedelta(hours=at)).astimezone(berlin) for at in range(48 + hours)]
    path = save(["time,energy (kWh)", *(f"{time:%Y-%m-%d %H:%M},1" for time in times)])
    assert steps(path, energy("1d"), time_zone=zone) == [24, hours, 24]
    if zone:
        assert steps(path, energy("1d", "kW"), time_zone=zone) == [1, 1, 1]


def test_the_interval_may_change_along_a_file(save):
    later = rows([0.25] * 12, 15, start=MONDAY + timedelta(hours=20))
    path = save(rows([1] * 20) + later[1:])
    assert steps(path, energy()) == steps(path, energy(unit="kW")) == [1] * 23


def test_an_interval_that_straddles_two_steps_is_shared(save):
    assert steps(save(rows([4, 8, 4, 8], 45)), energy()) == [6.6667, 8, 9.3333]


def test_an_interval_longer_than_the_step_is_refused(save):
    with pytest.raises(BadInputError, match=r"every 1:00:00.*every 0:15:00"):
        steps(save(rows([1, 2, 1])), energy("15m"))


def test_a_clock_that_is_seconds_off_moves_nothing(save):
    offs = np.random.default_rng(0).integers(-3, 4, 24).tolist()
    times = [MONDAY + timedelta(minutes=30 * at, seconds=off) for at, off in enumerate(offs)]
    path = save(["time,energy", *(f"{time},{at % 2 + 1}" for at, time in enumerate(times))])
    assert [value for value in steps(path, energy()) if value] == [3] * 12


def test_times_may_end_their_intervals(save):
    path = save(rows([1, 2, 4, 1], 30, start=MONDAY + timedelta(minutes=30)))
    assert steps(path, energy(), stamps="end") == [3, 5, None]
    daily = save(rows([5, 3], 1440, start=MONDAY + timedelta(minutes=1439)))
    assert steps(daily, energy("1d")) == steps(daily, energy("1d"), stamps="end") == [5, 3]


def test_a_mean_power_may_be_stamped_at_its_end(save):
    path = save(rows([1, 2, 4, 1], 30, "power (kW)", start=MONDAY + timedelta(minutes=30)))
    assert steps(path, task(step="1h"), stamps="end") == [1.5, 2.5, None]


def test_overlapping_exports_count_once(save):
    lines = rows([1, 2, 4, 1], 30)
    assert steps(save(lines + lines[2:]), energy()) == [3, 5]


def test_a_log_of_tips_is_asked_about(save):
    tips = (f"{MONDAY + timedelta(minutes=at)},0.2" for at in (5, 7, 18, 59, 185, 188, 213))
    path, data = save(["time,rain", *tips]), task("rain", step="1h")
    with pytest.raises(AmbiguousInputError, match=r"gaps\.rain"):
        steps(path, data)
    assert steps(path, data, gaps={"rain": "zero"}) == [0.8, 0, 0, 0.6]


def test_power_becomes_energy(save):
    path = save(rows([1000, 3000, 500, 500], 30, "energy (W)"))
    assert steps(path, energy()) == [2, 0.5]
    changes = save(rows([1000, None, None, 3000, None, None, None, 0], 15, "energy (W)"))
    assert steps(changes, energy(), hold="2h") == [1.5, 2.25]


def test_a_rate_is_summed_over_its_own_unit_of_time(save):
    data = task("water", step="1h", totals="water")
    assert steps(save(rows([2] * 4, 15, "water (L/min)")), data) == [120]


def test_a_rate_without_a_unit_is_not_taken_for_an_amount(save):
    path, own = save(rows([2] * 4, 15, "power")), {"columns": {"energy": "power"}}
    with pytest.raises(AmbiguousInputError, match=r"quantities\.energy"):
        steps(path, task("energy", step="1h"), **own)
    with pytest.raises(AmbiguousInputError) as asked:
        steps(path, energy(), **own)
    assert {"W", "kW", "kWh"} <= set(asked.value.answers)
    assert steps(path, energy(), units={"energy": "W"}, **own) == [0.002]
    assert steps(path, energy(), quantities={"energy": "level"}, **own) == [2]
    assert steps(path, energy(), quantities={"energy": "amount"}, **own) == [8]
    with pytest.raises(BadInputError, match="an amount and no level"):
        steps(save(rows([2] * 4, 15)), energy(), quantities={"energy": "level"})


def test_a_days_mean_power_counts_the_night_that_an_inverter_sleeps(save):
    path = save(rows(([None] * 8 + [3] * 8 + [None] * 8) * 3, header="power (kW)"))
    with pytest.raises(AmbiguousInputError, match=r"gaps\.power"):
        steps(path, task(step="1d"))
    assert steps(path, task(step="1d"), gaps={"power": "zero"}) == [1, 1, 1]
    assert steps(path, task(step="1d"), gaps={"power": "missing"}) == [3, 3, 3]
    assert steps(path, task(step="1h"), gaps={"power": "zero"})[:24] == [3] * 8 + [0] * 16


def test_a_sum_over_the_last_hour_is_counted_once(save):
    path = save(rows([6] * 12, 10, "rain_1h"))
    assert steps(path, task("rain", step="1h"), columns={"rain": "rain_1h"}) == [6, 6]


def test_a_step_that_is_under_way_starts_no_forecast(save):
    assert len(load_inputs(save(rows([1, 2, 2, 1, 1], 30)), energy())) == 2


def test_a_shower_is_not_carried_across_a_gap(save):
    path = save(rows([0, 0, 9, "", 0], header="rain"))
    assert load_inputs(path, task("rain", step="1h")).readings[:, 0].tolist() == [0, 0, 9, 0, 0]


COUNTERS = {
    "dip": ([7000, 7001, 7002, 0, 7004, 7005], [1, 1, 1, 1, 1]),
    "off": ([7000, 7001, 0, 0, 0, 0, 0, 7001, 7002], [1, *[None] * 6, 1]),
    "staged dip": ([7000, 7001, 7002, 0, 0, 3000, 7006, 7007], [1, 1, *[None] * 4, 1]),
    "spike": ([7000, 7001, 7002, 90_000, 7004, 7005], [1, 1, 1, 1, 1]),
    "stale": ([7000, 7002, 7001, 7004, 7006], [2, 1, 1, 2]),
    "rounding": ([7000, 7002, 7004, 7003.999, 7003.999, 7005.999], [2, 2, 0, 0, 2]),
    "reboot": ([7000, 7001, 7002, 0.5, 1.5, 2.5], [1, 1, None, 1, 1]),
    "digits": ([99_997, 99_998, 99_999.5, 0.5, 1.5], [1, 1.5, 1, 1]),
    "bits": ([65_530, 65_534, 2, 6], [4, 4, 4]),
    "lower meter": ([7000, 7001, 7002, 3000, 3001, 3002], [1, 1, None, 1, 1]),
    "higher meter": ([*range(100, 161), 900, 901], [*[1] * 60, None, 1]),
    "late": ([0, 0, 7000, 7001, 7002, 7003], [0, None, 1, 1, 1]),
    "outage": ([10, 11, None, None, None, 15, 16, 17], [1, None, None, None, None, 1, 1]),
    "heavy use": ([0.01, 0.02, 0.03, 7.03, 7.04], [0.01, 0.01, 7, 0.01]),
    "net": ([700, 701, 700, 698, 695, 693, 692, 694], [1, -1, -2, -3, -2, -1, 2]),
    "net, dip": (
        [*range(700, 690, -1), 0, 689, 690, 691],
        [*[-1] * 11, 1, 1],
    ),
    "net, reset": ([*range(700, 690, -1), 0, -1, 1], [*[-1] * 9, None, -1, 2]),
}


@pytest.mark.parametrize(("totals", "gains"), COUNTERS.values(), ids=COUNTERS)
def test_a_counter_is_differenced_through_its_faults(save, totals, gains):
    assert steps(save(rows(totals)), energy(), counters="energy") == [*gains, None]


def test_a_net_total_that_restarts_at_midnight(save):
    day = [0, 1, 2, 0, -2, -4, -6, -8, -7, -6, -5, -5]
    assert steps(save(rows(day * 3, 120)), energy("1d"), counters="energy") == [-5] * 3


@pytest.mark.parametrize("step", ["6h", "1d"])
def test_a_counter_that_restarts_at_midnight(save, step):
    totals = [0, 0, 0, 0, 0, 3, 3, 3, 0, 4, 8, 8, 0, 1, 3, 3]
    found = steps(save(rows(totals, 360)), energy(step), counters="energy")
    assert np.reshape(found, (4, -1)).sum(axis=1).tolist() == [0, 3, 8, 3]


def test_a_daily_yield_with_rows_only_by_day(save):
    day = [None] * 6 + [0.1, 1, 3, 6, 8, 9, 9.1] + [None] * 11
    assert steps(save(rows(day * 3)), energy("1d"), counters="energy") == [9.1] * 3
    at_dawn = save(rows([*day * 3, *[None] * 4, 0, 0, 0]))
    assert steps(at_dawn, energy("1d"), counters="energy") == [9.1, 9.1, 9.1, None]


def test_a_running_total_that_nobody_declared_is_asked_about(save):
    net, idle, down = [7000, 7001, 6999, 6998] * 4, [7000] * 9 + [7000.5] * 9, range(0, -16, -1)
    for totals in ([7000, 7000.5, 7001, 7001.5, 0, 7002.5], [0, 3, 6, 9] * 4, net, idle, down):
        with pytest.raises(AmbiguousInputError) as asked:
            steps(save(rows(totals, 360)), energy("1d"))
        assert (asked.value.option, asked.value.answers[0]) == ("quantities.energy", "counter")
    assert steps(
        save(rows([0, 3, 6, 9] * 2, 360)), energy("1d"), quantities={"energy": "amount"}
    ) == [18, 18]


def test_a_task_may_expect_running_totals(save):
    data = energy(quantities={"energy": "counter"})
    assert steps(save(rows([5, 7, 8])), data) == [2, 1, None]
    assert steps(save(rows([5, 7, 8])), data, quantities={"energy": "amount"}) == [5, 7, 8]
    with pytest.raises(AmbiguousInputError, match="often falls"):
        steps(save(rows([5, 7, 6] * 4)), data)


def test_each_group_has_its_own_counter(save):
    lines = [f"{line},{meter}" for meter, at in ("a5", "b1") for line in rows([at, 7, 8])[1:]]
    path = save(["time,energy,meter", *lines])
    assert steps(path, energy(group="meter"), counters="energy") == [2, 1, None, 6, 1, None]


ZONES = ["UTC", "Europe/Berlin", "America/St_Johns", "Asia/Kolkata", "Australia/Lord_Howe"]


@pytest.mark.parametrize("seed", range(40))
def test_totals_are_conserved_under_any_step_zone_gap_and_order(save, seed):
    rng = np.random.default_rng(seed)
    minutes, zone = int(rng.choice([5, 15, 25, 60])), ZoneInfo(str(rng.choice(ZONES)))
    data = energy(str(rng.choice(["1h", "90m", "6h", "1d", "2d"])))
    first = datetime(2025, *[(3, 7), (3, 28), (4, 3), (10, 24)][seed % 4], tzinfo=UTC)
    times = [(first + timedelta(minutes=minutes * at)).astimezone(zone) for at in range(400)]
    gains = rng.integers(0, 9, 400) * (rng.random(400) < 0.8)
    kept = np.flatnonzero((rng.random(400) > 0.02) & (abs(np.arange(400) - 150) > seed))
    is_counter = seed % 3 == 0
    values = np.cumsum(gains) + 1000 if is_counter else gains
    total = values[kept[-1]] - values[kept[0]] if is_counter else gains[kept].sum()
    lines = [f"{times[at].isoformat()},{values[at]}" for at in kept]
    path, shuffled = (
        save(["time,energy", *own], f"{at}.csv")
        for at, own in enumerate([lines, rng.permutation(lines)])
    )

    for gaps in ("zero", "missing"):
        options = ReadOptions(gaps={"energy": gaps}, counters=["energy"] * is_counter)
        found = load_steps(path, data, options)
        named = [note.split()[0] for note in found.notes if "is in no step" in note]
        left_out = float(named[0].replace(",", "")) if named else 0
        assert found.frame["energy"].sum() + left_out == pytest.approx(total, abs=0.01)
        assert gaps == "missing" or left_out < 9
        assert load_steps(shuffled, data, options).frame.equals(found.frame)


@pytest.mark.parametrize("seed", range(24))
def test_each_whole_step_holds_what_accrued_in_it(save, seed):
    rng, form = np.random.default_rng(seed), ("amount", "power", "counter", "net")[seed % 4]
    zone, hours = str(rng.choice(ZONES)), int(rng.choice([1, 3, 24]))
    first = datetime(2025, *[(3, 7), (3, 28), (4, 3), (10, 24)][rng.integers(4)], tzinfo=UTC)
    times = [(first + timedelta(minutes=15 * at)).astimezone(ZoneInfo(zone)) for at in range(600)]
    gains = rng.integers(1, 9, 600) - (0 if form == "counter" else 12 * (np.arange(600) % 96 > 60))
    values = {"amount": gains, "power": 4000 * gains}.get(form, 5000 + gains.cumsum() - gains)
    lost = range(start := rng.integers(150, 250), start + rng.integers(100, 150))
    header = "energy (W)" if form == "power" else "energy (kWh)"
    lines = [f"{times[at].isoformat()},{values[at]}" for at in range(600) if at not in lost]

    options = ReadOptions(time_zone=zone, counters=["energy"] * (form in ("counter", "net")))
    path = save([f"time,{header}", *rng.permutation(lines)])
    found = load_steps(path, energy(f"{hours}h"), options).frame.rows()
    edges = [datetime.fromisoformat(time).timestamp() for time, _ in found]
    if hours == 24:
        days = [
            datetime.fromisoformat(time[:10]).replace(tzinfo=ZoneInfo(zone)) for time, _ in found
        ]
        edges = [day.timestamp() for day in days]
    places = np.searchsorted([time.timestamp() for time in times], edges)
    checked = 0
    for (_, value), begin, end in zip(found[1:], places[1:], places[2:], strict=False):
        if end < lost.start or begin > lost.stop:
            assert value == gains[begin:end].sum()
            checked += 1
        elif len({*range(begin, end)} & {*lost}) > (end - begin) / 10:
            # A counter's rise across a gap of up to two steps is shared.
            assert value is None or (options.counters and hours == 24)
    assert checked


@pytest.mark.parametrize("name", ["temp", "wind direction"])
def test_the_order_of_rows_changes_no_level_or_angle(save, name):
    rng = np.random.default_rng(0)
    lines = rows(np.where(rng.random(300) < 0.05, 85, rng.integers(15, 20, 300)), 7, name)
    shuffled = save([lines[0], *rng.permutation(lines[1:])], "shuffled.csv")
    assert steps(shuffled, task(name, step="1h")) == steps(save(lines), task(name, step="1h"))


def test_angles_average_on_the_circle(save):
    data = task("wind direction", step="1h")
    path = save(rows([352, 8, 350, 340, 90, 270], 30, "wind direction"))
    assert steps(path, data) == [0, 345, None]
    assert steps(
        save(rows([-1.5707963], header="wind direction (rad)")),
        task("wind direction", units={"wind direction": "°"}),
    ) == [270]
    assert steps(save(rows(["NNW", "NNE", "Calm", "West"], 30, "wind direction")), data) == [0, 270]


def test_the_other_points_tell_whether_o_is_east_or_west(save):
    def read(*points):
        return steps(save(rows(points, header="heading")), task("heading"))

    assert (read("SO", "W"), read("SO", "E"), read("ZO", "O")) == ([135, 270], [225, 90], [135, 90])
    with pytest.raises(BadInputError, match="not a number"):
        read("SO", "N")


def test_radians_without_a_unit_are_asked_about(save):
    path = save(rows(np.arange(-4, 4) * np.pi / 4, header="heading"))
    with pytest.raises(AmbiguousInputError) as asked:
        steps(path, task("heading"))
    found = steps(path, task("heading"), units={"heading": asked.value.answers[0]})
    assert found == pytest.approx([180, 225, 270, 315, 0, 45, 90, 135], abs=0.001)
    with pytest.raises(AmbiguousInputError, match="radians or in degrees"):
        steps(save(rows([10, 200], header="heading")), task("heading", units={"heading": "rad"}))


def test_a_code_for_a_variable_wind_is_no_direction(save):
    data = task("heading", step="1h")
    assert steps(save(rows([10, 990, 20, 40], 30, "heading")), data) == [10, 30]
    assert steps(save(rows([300, 500, 800], header="heading")), data) == [300, 140, 80]


def test_an_angle_reaches_the_model_with_no_jump_at_north(save):
    data = task("wind direction")
    readings = load_inputs(save(rows([359.9, 0.1], header="wind direction")), data).readings
    assert column_names(data) == ("sin(wind direction)", "cos(wind direction)")
    assert readings.ravel().tolist() == pytest.approx([0, 1, 0, 1], abs=0.002)


@pytest.mark.parametrize(
    ("header", "values", "dropped"),
    [
        ("x (°C)", [19, 19.1, 85, 85, 19, 18.9], [85, 85]),
        ("x (°C)", [85, 19, 19.1, 18.9], [85]),
        ("x (°F)", [66, 66.2, 185, 66], [185]),
        ("x (°F)", [40, 41, 85, 41], []),
        ("x (%)", [40, 41, 85, 41], []),
        ("x (°C)", [*range(20, 90, 5), 85, 84], []),
        ("x (°C)", [20, 85, *range(20, 90)], [85]),
        ("x (W)", [300, 310, 6999, 290], [6999]),
        ("x (W)", [300, 310, 6999, 290, 7010, 300], []),
        ("x", [0, 255, 0, 255, 255], []),
    ],
)
def test_an_error_code_is_left_out_only_where_it_stands_apart(save, header, values, dropped):
    path, data = save(rows(values, header=header)), task("x", step="1h")
    found = steps(path, data)
    assert [value for value, step in zip(values, found, strict=True) if step is None] == dropped
    assert ("error code" in notes(path, data)) == bool(dropped)
    assert steps(path, data, missing=[]) == values


@pytest.mark.parametrize(
    ("name", "values", "bounds"),
    [
        ("power", [0, 0, 0, 5, 900, 30], Bounds(min=0)),
        ("power", [-0.4, -0.3, 0, 5, 900, 30], Bounds(min=-1)),
        ("power", [200, 300, 900, 30], None),
        ("net power", [0, 0, 0, 5, 900, 30], None),
        ("temperature", [0, 0, 12, 25], None),
        ("humidity", [40, 55, 70], Bounds(min=0, max=100)),
        ("rain", [1, 3, 2], Bounds(min=0)),
        ("pv power", [200, 300, 900, 30], Bounds(min=0)),
        ("diffuse (W/m²)", [200, 300, 90, 30], Bounds(min=0)),
        ("grid import", [2, 3, 1], Bounds(min=0)),
        ("grid power", [0, 0, 0, 5, 900, 30], None),
        ("current_humidity", [40, 55, 70], Bounds(min=0, max=100)),
    ],
)
def test_bounds_follow_from_what_a_column_is_and_never_from_its_range(save, name, values, bounds):
    reference = load_examples(save(rows(values, header=name)), task(name))
    assert settled(task(name), reference).bounds.get(name) == bounds
    assert settled(task(name, bounds={name: [-np.inf, np.inf]}), reference).bounds[name] == Bounds()


def test_a_task_with_bounds_on_an_inferred_angle_can_be_read_back():
    data = settled(task("heading", bounds={"heading": [0, 360]}), None)
    assert data.parse(data.to_bytes()).quantities == {"heading": "angle"}


def test_the_reference_settles_quantity_and_unit_for_everyone(save):
    save(rows([1, 2, 1, 2], 30, "usage (kWh)"), "reference.csv")
    toml = save(
        'name = "t"\nkind = "forecast"\n[data]\ntime = "time"\nstep = "1h"\nfeatures = "usage"\n'
        'target = "usage"\nreference = "reference.csv"\n',
        "task.toml",
    )
    path = save(rows([300, 100, None, None, 200, 400], 30, "usage (W)"))
    result = CliRunner().invoke(fedsense, ["data", "steps", str(path), "--task", toml, "--json"])
    assert json.loads(result.stdout)["steps"] == [
        {"time": f"2025-03-03T0{hour}:00:00", "usage": usage}
        for hour, usage in enumerate([0.2, None, 0.3])
    ]
