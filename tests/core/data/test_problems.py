from datetime import datetime

import numpy as np
import pytest

from fedsense.data.advice import Span
from fedsense.data.loading import load_examples
from fedsense.data.problems import coarsened, find_problems, summarise
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions, Summary
from tests.core.data.reading import hours, task

JANUARY, JULY = datetime(2025, 1, 1), datetime(2024, 7, 1)
HOUR = np.arange(24 * 20)
DAY = np.sin((HOUR - 6) * np.pi / 12)
NOISE = np.random.default_rng(0).normal(size=len(HOUR))
SUMMER, WINTER = 27 + 4 * DAY + NOISE / 2, -3 + 4 * DAY + NOISE / 2
PRESSURE = 1005 + 5 * np.sin(HOUR / 40) + NOISE / 5
DUST = np.exp(4 + np.sin(HOUR / 30) + NOISE / 4)
WIND = np.exp(0.5 + DAY / 2 + NOISE / 3)
SUN = np.maximum(DAY, 0) * (3 + NOISE / 4)
RAIN = np.where(NOISE > 1.6, NOISE, 0)
# From 6 to 12 January.
WEEK = (HOUR >= 24 * 5) & (HOUR < 24 * 12)


class Sensor:
    """A task with a reference from July, and someone's file from January."""

    def __init__(self, save, name, unit, reference, *, start=JULY, is_format_1=False, **settings):
        self.save, self.name = save, name
        units = {name: unit} if unit else {}
        self.data = task(name, **{"step": "1h", "units": units} | settings)
        examples = load_examples(self._file(reference, start, name), self.data)
        summary = coarsened(summarise(examples, self.data))
        later = {"columns": {"__all__": {"months", "falls"}}} if is_format_1 else None
        self.summary = Summary.parse(summary.model_dump(mode="json", exclude=later))

    def read(self, values, options=None, header=None):
        path = self._file(values, JANUARY, header or self.name)
        self.examples = load_examples(path, self.data, options or ReadOptions())
        return find_problems(self.examples, self.data, self.summary)

    def mended(self, values, remedy, options=None, header=None):
        """The readings that the task gets after a remedy, which must leave no warning."""
        assert self.read(values, remedy.applied_to(options or ReadOptions()), header) == []
        return self.examples.readings[:, 0]

    def _file(self, values, start, header):
        times = hours(len(values), start)
        cells = ("" if np.isnan(value) else f"{value:.7g}" for value in values)
        return self.save([f"time,{header}", *map("{},{}".format, times, cells)])


@pytest.mark.parametrize("is_format_1", [False, True])
@pytest.mark.parametrize(
    ("name", "unit", "reference", "own"),
    [
        ("temp", "°C", SUMMER, WINTER),
        ("temp", None, WINTER, SUMMER),
        ("temp", "°F", SUMMER * 1.8 + 32, WINTER * 1.8 + 32),
        ("pressure", "hPa", PRESSURE, PRESSURE + 30),
        ("pm2.5", "µg/m³", DUST, DUST[:72] / 40),
        ("pm2.5", None, DUST / 12, DUST),
        ("so2", None, DUST, np.maximum(np.where(WEEK, 0, DUST / 30), 2).round()),
        ("rain", "mm", RAIN, RAIN * 0),
        ("rain", "mm", RAIN * 0, RAIN),
        ("power", "kW", SUN, np.where(abs(HOUR - 200) < 48, 0, SUN / 5)),
        ("power", "kW", WIND * 500, np.where(WEEK, -1 + NOISE / 9, WIND * 500)),
        ("module temp", "°C", WINTER, SUMMER + 12 * SUN),
        (
            "room temp",
            "°C",
            SUMMER,
            20 + np.repeat(np.arange(48) % 5, [30, 7, 8, 9, 6, 0] * 8) / 10,
        ),
        ("tilt", None, DUST, np.where(HOUR < 100, HOUR / 2, DUST)),
        ("wind speed", "m/s", WIND, np.where(HOUR % 100 < 40, 0, WIND / 3)),
    ],
)
def test_seasons_and_quiet_spells_are_no_fault(save, name, unit, reference, own, is_format_1):
    assert Sensor(save, name, unit, reference, is_format_1=is_format_1).read(own) == []


@pytest.mark.parametrize("is_format_1", [False, True])
@pytest.mark.parametrize(
    ("name", "unit", "reference", "own", "factor", "shift", "words"),
    [
        ("temp", "°C", WINTER, SUMMER, 1.8, 32, "in °F"),
        ("temp", None, WINTER, SUMMER, 1.8, 32, "in °F"),
        ("temp", "°C", SUMMER, WINTER, 1, 273.15, "in K"),
        ("temp", "°C", SUMMER, SUMMER, 10, 0, "10 times too large"),
        ("p", "hPa", PRESSURE, PRESSURE + 20, 100, 0, "in Pa"),
        ("p", "hPa", PRESSURE, PRESSURE + 20, 1 / 33.8639, 0, "in inHg"),
        ("accel x", None, NOISE, NOISE, 9.80665, 0, "in m/s²"),
        ("power", "kW", SUN, SUN / 4, 1000, 0, "in W"),
        ("dust", "µg/m³", DUST, DUST * 3, 0.001, 0, "in mg/m³"),
        ("dust", None, DUST, DUST / 3, 0.001, 0, "1,000 times too small"),
        ("pm2.5", None, DUST, DUST / 3, 0.001, 0, "in mg/m³"),
    ],
)
def test_another_unit_is_named_and_mended(
    save, name, unit, reference, own, factor, shift, words, is_format_1
):
    sensor = Sensor(save, name, unit, reference, is_format_1=is_format_1)
    [problem] = sensor.read(own * factor + shift)
    assert (problem.kind, problem.spans) == ("unit", ())
    assert words in problem.message
    mended = sensor.mended(own * factor + shift, problem.remedies[0])
    assert mended == pytest.approx(own, rel=1e-3, abs=1e-2)


@pytest.mark.parametrize(
    ("name", "unit", "reference", "own", "words"),
    [("temp", "°C", WINTER, WINTER * 1.8 + 32, "°F"), ("gust", "m/s", WIND, WIND * 2.237, "mph")],
)
def test_a_reference_of_the_same_month_tells_closer_units(save, name, unit, reference, own, words):
    [problem] = Sensor(save, name, unit, reference, start=datetime(2024, 1, 3)).read(own)
    assert problem.remedies[0].answers[0].value == words


def test_a_unit_in_the_header_is_pointed_out_where_the_task_gives_none(save):
    sensor, own = Sensor(save, "temp", None, SUMMER), WINTER * 1.8 + 32
    [problem] = sensor.read(own, header="Temp (°F)")
    mended = sensor.mended(own, problem.remedies[0], header="Temp (°F)")
    assert mended == pytest.approx(WINTER, abs=1e-3)


def test_a_remedy_starts_from_the_unit_that_was_read(save):
    sensor = Sensor(save, "power", "kW", SUN)
    [problem] = sensor.read(SUN, header="power (W)")
    assert sensor.mended(SUN, problem.remedies[0], header="power (W)") == pytest.approx(SUN, 1e-4)


@pytest.mark.parametrize(
    ("name", "unit", "reference", "own", "faulty", "kind"),
    [
        ("temp", "°C", SUMMER, WINTER, WINTER * 1.8 + 32, "unit"),
        ("temp", "°C", SUMMER, WINTER, 4.5, "stuck"),
        ("p", "hPa", PRESSURE, PRESSURE + 20, (PRESSURE + 20) / 10, "unit"),
        ("dust", "µg/m³", DUST, DUST / 4, DUST / 4000, "unit"),
        ("dust", "µg/m³", DUST, DUST / 4, 0, "stuck"),
        ("rain", "mm", RAIN, RAIN, 0.3, "stuck"),
    ],
)
def test_a_bad_week_is_dated_and_can_be_left_out(save, name, unit, reference, own, faulty, kind):
    sensor, values = Sensor(save, name, unit, reference), np.where(WEEK, faulty, own)
    [problem] = sensor.read(values)
    assert problem.kind == kind
    assert "from 2025-01-06 to 2025-01-12" in problem.message
    assert sensor.mended(values, problem.remedies[0]) == pytest.approx(own[~WEEK], 1e-4, 1e-4)


@pytest.mark.parametrize("hour", [8, 10, 12, 15])
def test_a_change_of_unit_is_not_dated_at_dawn_or_dusk(save, hour):
    sun = np.maximum(DAY + 1e-4, 0) * (3 + NOISE / 4)
    values = np.where(240 + hour <= HOUR, sun * 1000, sun)
    [problem] = Sensor(save, "power", "kW", sun).read(values)
    assert f"from 2025-01-11 {hour:02}:00 to" in problem.message


def test_energy_that_is_too_large_may_be_power(save):
    [problem] = Sensor(save, "energy", "kWh", WIND).read(WIND * 1000)
    assert [each.answers[0].value for each in problem.remedies] == ["Wh", "W"]


def test_figures_have_no_exponent(save):
    [problem] = Sensor(save, "p", "hPa", PRESSURE).read(PRESSURE * 100)
    assert "is mostly 100000 to 101000 throughout" in problem.message


def test_groups_that_share_their_times_are_not_told_to_leave_out_everything(save):
    sensor = Sensor(save, "temp", "°C", SUMMER)
    rows = [
        f"{at},{value:.2f},{room}"
        for room, values in (("a", SUMMER), ("b", SUMMER * 1.8 + 32))
        for at, value in zip(hours(len(values), JULY), values, strict=True)
    ]
    data = sensor.data.model_copy(update={"group": "room"})
    examples = load_examples(save(["time,temp,room", *rows]), data)
    [problem] = find_problems(examples, data, sensor.summary)
    assert (problem.kind, problem.remedies) == ("unit", ())


@pytest.mark.parametrize(
    ("start", "end", "words"),
    [
        ("2025-03-03", "2025-03-03", "on 2025-03-03"),
        ("1970-01-01T08:00", "1970-02-02T09:59", "from day 1 08:00 to day 33 09:59"),
        (7, 9, "from line 7 to 9"),
    ],
)
def test_a_span_in_words(start, end, words):
    assert Span(start=start, end=end).when == words


def test_a_sensor_that_changed_its_unit_for_good_keeps_its_new_readings(save):
    sensor, is_new = Sensor(save, "temp", "°C", SUMMER), HOUR >= 100
    values = np.where(is_new, WINTER * 1.8 + 32, WINTER)
    [problem] = sensor.read(values)
    assert "from 2025-01-05 04:00 to 2025-01-20 23:59" in problem.message
    # The first step goes too, since it may be a mean of both units.
    assert sensor.mended(values, problem.remedies[0]) == pytest.approx(WINTER[101:], abs=1e-3)


@pytest.mark.parametrize("resets", [24, 1000])
def test_a_running_total_is_found_with_or_without_resets(save, resets):
    sensor, use = Sensor(save, "load", None, WIND), WIND / 2
    totals = np.concatenate([np.cumsum(use[at : at + resets]) for at in HOUR[::resets]])
    [problem] = sensor.read(totals)
    assert problem.kind == "counter"
    assert np.nanmean(sensor.mended(totals, problem.remedies[0])) == pytest.approx(use.mean(), 0.05)


def test_an_error_code_and_wild_readings_can_be_taken_for_missing(save):
    sensor = Sensor(save, "temp", "°C", SUMMER)
    for wild, option in ((77, "codes.temp"), (HOUR + 200, "keep.temp")):
        values = np.where(HOUR % 20 == 5, wild, WINTER)
        [problem] = sensor.read(values)
        assert problem.remedies[0].answers[0].option == option
        assert np.nanmax(sensor.mended(values, problem.remedies[0])) < 5


def test_an_error_code_is_named_with_all_of_its_digits(save):
    sensor, values = Sensor(save, "temp", "°C", SUMMER), np.where(HOUR % 9, WINTER, 1234.567)
    [problem] = sensor.read(values)
    assert np.nanmax(sensor.mended(values, problem.remedies[0])) < 5


def test_without_times_a_span_is_of_lines_and_no_window_crosses_it(save):
    sensor = Sensor(save, "temp", "°C", SUMMER, time=(), step=None, window=3)
    values, earlier = np.where(WEEK, 4.5, WINTER), ReadOptions(leave_out_lines="2-11")
    [problem] = sensor.read(values, earlier)
    assert [each.value for each in problem.remedies[0].answers] == ["122-289"]
    assert len(sensor.mended(values, problem.remedies[0], earlier)) == 480 - 10 - 168
    assert len(sensor.examples) == 480 - 10 - 168 - 2 * 3


def test_a_column_that_fell_silent_is_dated(save):
    [problem] = Sensor(save, "temp", "°C", SUMMER).read(np.where(HOUR < 240, WINTER, np.nan))
    assert problem.kind == "dead"
    assert "from 2025-01-11 to 2025-01-20" in problem.message


def test_a_month_is_published_only_in_round_figures_and_for_many_readings(save):
    published = Sensor(save, "temp", "°C", SUMMER, start=datetime(2024, 6, 28)).summary
    assert published.columns["temp"].months == {7: pytest.approx(31, abs=0.5)}


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("keep.t", "5"),
        ("keep.t", "9..1"),
        ("codes.t", "x"),
        ("scale.t", "0"),
        ("leave_out_lines", "9-1"),
    ],
)
def test_a_correction_that_makes_no_sense_is_refused(option, value):
    with pytest.raises(BadInputError, match=option.partition(".")[0]):
        ReadOptions().with_answer(option, value)
