"""Units are found wherever a name or a caption states them, and nowhere else."""

import pytest

from fedsense.data.names import matches, unit_in_name, unit_in_preamble
from fedsense.data.questions import AmbiguousInputError
from fedsense.data.unit_words import UNCLEAR, UNITS
from fedsense.data.units import alternatives, conversion, dimension, symbol
from tests.core.data.reading import START, read, task

NAMES = {
    "°F": [
        *("Temp (°F) probe 17", "Temp, °F (LGR S/N: 12, SEN S/N: 12)", "Temperature_Fahrenheit"),
        *("temperature_2m (ºF)", "tempinf", "TemperatureF", "Temp deg F avg", "T/°F", "Temp ℉"),
        *("Temp (min) (degrees F)", "Temp °F (garage)", "Temp [avg °F]"),
    ],
    "Wh": ["Imported Wh (A)", "Imported Wh (C)", "Energy (Wh) (Sum)", "Verbrauch in Wh", "Wh"],
    "kW": ["Phase A kW", "Power-kW", "sensor.power_kw", "Power (kW, net)"],
    "A": ["Current (A)", "Current (A) (L1)"],
    "m/s": ["wind_speed_ms", "wind_m_s", "Wind at 10 m (m s-1)"],
    "µg/m³": ["pm25_ug_m3", "PM2.5 μg/m³"],
    "m³": ["Gas (m³)", "Consumption [m3]", "Water (m3) (M1)"],
    "in": ["dailyrainin", "precip_in"],
    "inHg": ["baromrelin", "PressureIn"],
    None: [
        *("Voltage (A)", "Current (C)", "Power (L1)", "Soil temp 10 cm", "Temp (2 m)", "Temp In"),
        *("Temp probe C", "pm2_5_atm", "price_eur_per_kwh", "kWh per day", "wind_w", "T [#3]"),
    ],
}


@pytest.mark.parametrize(("unit", "names"), NAMES.items())
def test_the_unit_in_a_name(unit, names):
    found = {name: unit_in_name(name) for name in names}
    assert {name: own and symbol(own) for name, own in found.items()} == dict.fromkeys(names, unit)
    assert unit or not any(found.values())


def test_a_letter_among_its_neighbours_is_a_probe():
    names = ["Temp (A)", "Temp (B)", "Temp (C)"]
    assert [unit_in_name(name, names) for name in names] == [None] * 3
    assert unit_in_name("Temp (C)", ["Temp (C)", "Temp (F)"]) == "C"


def test_one_phase_does_not_stand_in_for_another():
    assert matches("Power (L1)", ["Power (L2)"]) == []
    assert matches("Power (L1)", ["Power (L2) [W]", "Power (L1) [W]"]) == ["Power (L1) [W]"]
    assert matches("Power (kW)", ["Power (W)"]) == ["Power (W)"]


def test_the_unit_in_a_caption():
    above = "# TG = Daily mean temperature (in 0.1 degrees Celsius)\nUnit of measure,Wh\n"
    units = [unit_in_preamble(name, above) for name in ("TG", "Consumption", "Cost")]
    assert units == ["0.1 degrees Celsius", "Wh", None]


@pytest.mark.parametrize(
    ("header", "unit", "value"),
    [
        ("Temp (°F) probe 17", "°C", 20),
        ("TG (0.1 °C)", "°F", 44.24),
        ("Imported Wh (A)", "kWh", 0.068),
        ("Wind Dir (10s deg)", "rad", 11.868),
        ("Rain (l/m²)", "cm", 6.8),
        ("energy(kWh/hh)", "Wh", 68_000),
    ],
)
def test_readings_come_in_the_tasks_unit(save, header, unit, value):
    path = save([f"time;{header}", f"{START};68"])
    assert read(path, task("x", units={"x": unit}), columns={"x": header}) == [(START, value)]


@pytest.mark.parametrize("pair", ["% °", "kVA kW", "mw kW", "ppm µg/m³"])
def test_units_that_only_look_alike_are_not_converted(pair):
    assert conversion(*pair.split(), 60) is None


def test_a_unit_that_does_not_convert_has_a_right_answer(save):
    path, data = save(["time,NO2 (ppb)", f"{START},10"]), task("NO2", units={"NO2": "µg/m³"})
    with pytest.raises(AmbiguousInputError, match=r"scale\.NO2 and answer µg/m³"):
        read(path, data)
    assert read(path, data, scale={"NO2": 1.88}, units={"NO2": "µg/m³"}) == [(START, 18.8)]


def test_an_amount_and_its_rate_convert_both_ways():
    assert conversion("kWh", "kW", 900) == pytest.approx((4, 0))
    assert conversion("W", "kWh", 1800) == pytest.approx((0.0005, 0))


def test_every_unit_has_its_dimension_and_is_among_the_answers_for_it():
    for name, signs in UNITS.items():
        for sign, others in signs.items():
            assert {dimension(spelling) for spelling in (sign, *others.split())} == {name}
    assert alternatives("degC") == ["degC", "°F", "K"]
    assert set(alternatives("kWh")) == {*UNITS["energy"], *UNITS["power"]} - {*UNCLEAR}
