"""Turns CityLearn's 2022 homes into meter logs: `python prepare.py CITYLEARN_FOLDER [OUT]`.

CityLearn gives solar output for each kW of panels, and no dates. The logs have times and kW.
"""

import gzip
import json
import sys
from datetime import datetime
from pathlib import Path

import polars as pl

# The data runs for a year from the last hour of July.
START = datetime(2016, 7, 31, 23)


def read(folder: Path, name: str) -> bytes:
    plain = folder / name
    if plain.exists():
        return plain.read_bytes()
    return gzip.decompress((folder / f"{name}.gz").read_bytes())


def main(source: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    homes = json.loads(read(source, "schema.json"))["buildings"].values()
    for number, home in enumerate(homes, 1):
        panels = home["pv"]["attributes"]["nominal_power"]
        log = pl.read_csv(read(source, home["energy_simulation"])).select(
            time=pl.lit(START) + pl.duration(hours=pl.int_range(pl.len())),
            load=pl.col("non_shiftable_load"),
            generation=pl.col("solar_generation") * panels / 1000,
        )
        log = log.with_columns(net=pl.col("load") - pl.col("generation"))
        log.write_csv(out / f"home-{number:02}.csv", float_precision=4)
    print(f"wrote {len(homes)} homes to {out}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else Path(__file__).parent / "homes")
