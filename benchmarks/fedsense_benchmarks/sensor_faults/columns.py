"""Real columns of readings, hour by hour, from each of their sites."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fedsense.data.loading import load_examples
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings

# For files that give no times. CityLearn's year starts here.
_FIRST_HOUR = np.datetime64("2016-07-31T23", "h")


class Column(NamedTuple):
    # A task's name and unit for it, and its name in the files.
    name: str
    unit: str | None
    header: str
    is_amount: bool = False


class Source(NamedTuple):
    folder: str
    columns: tuple[Column, ...]
    files: tuple[str, ...] = ("*.csv*",)
    time: tuple[str, ...] = ("time",)
    # Where one file holds several sites, the rows of each.
    sites: tuple[dict[str, str], ...] = ({},)


@dataclass(frozen=True, eq=False)
class Hours:
    start: np.datetime64
    values: np.ndarray

    def part(self, first: int, length: int) -> "Hours":
        return Hours(self.start + first, self.values[first : first + length])


def _numbered(pattern: str, count: int, *, faulty: tuple[int, ...]) -> tuple[str, ...]:
    return tuple(pattern.format(n) for n in range(1, count + 1) if n not in faulty)


# The warnings' thresholds were chosen with these in view.
MAIN = (
    Source(
        "beijing_air",
        (
            Column("pm2.5", "µg/m³", "PM2.5"),
            Column("so2", "µg/m³", "SO2"),
            Column("temperature", "°C", "TEMP"),
            Column("dew point", "°C", "DEWP"),
            Column("pressure", "hPa", "PRES"),
            Column("rain", "mm", "RAIN", is_amount=True),
            Column("wind speed", "m/s", "WSPM"),
        ),
    ),
    Source("air_quality_italy", (Column("temperature", "°C", "T"), Column("humidity", "%", "RH"))),
    Source(
        "sensor_community",
        (Column("pm2.5", "µg/m³", "P2"),),
        _numbered("sensor_{:02}.csv*", 23, faulty=(3, 5, 7, 8, 10, 17)),
    ),
    Source("kelmarsh_wind", (Column("power", "kW", "power_kw"),)),
    Source("pvdaq_system50", (Column("power", "W", "ac_power_2"),), ("*_DST.parquet",)),
    Source(
        "citylearn_2022",
        (Column("consumption", "kWh", "non_shiftable_load", is_amount=True),),
        _numbered("Building_{}.csv*", 17, faulty=(12, 15)),
        time=(),
    ),
    Source(
        "tetouan_load",
        (
            Column("load", "kW", "Zone 1 Power Consumption"),
            Column("temperature", "°C", "Temperature"),
        ),
    ),
)
OTHER = (
    Source(
        "nyc_weather",
        (
            Column("temperature", "°F", "temp"),
            Column("dew point", "°F", "dewp"),
            Column("humidity", "%", "humid"),
            Column("pressure", "hPa", "pressure"),
            Column("wind speed", "mph", "wind_speed"),
            Column("rain", "in", "precip", is_amount=True),
        ),
        time=("time_hour",),
        sites=tuple({"origin": airport} for airport in ("EWR", "JFK", "LGA")),
    ),
    Source(
        "ett",
        (Column("load", None, "HUFL"), Column("oil temperature", "°C", "OT")),
        ("ETTh?.csv",),
    ),
)


def read_sites(data: Path, source: Source, column: Column) -> list[Hours]:
    paths = [
        path for files in source.files for path in sorted(data.glob(f"{source.folder}/{files}"))
    ]
    if not paths:
        raise BadInputError(f"{data} lacks data: see `fedsense bench data {source.folder}`")
    return [_read(path, source, column, where) for path in paths for where in source.sites]


def _read(path: Path, source: Source, column: Column, where: dict[str, str]) -> Hours:
    settings: dict[str, Any] = {"time": source.time, "step": "1h"} if source.time else {}
    settings |= {"features": ["x"], "target": "x", "quantities": {"x": "level"}, "max_gap": 0}
    settings["read"] = {"columns": {"x": column.header}, "where": where}
    examples = load_examples(path, DataSettings.parse(settings))
    origin, values = examples.provenance, examples.readings[:, 0].astype(np.float64)
    if origin is None or origin.clock is None:
        return Hours(_FIRST_HOUR, values)
    hours = origin.clock.astype("datetime64[us]").astype("datetime64[h]")
    places = (hours - hours.min()).astype(np.int64)
    every_hour = np.full(places.max() + 1, np.nan)
    every_hour[places] = values
    return Hours(hours.min(), every_hour)
