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
COLUMNS = ("non_shiftable_load", "solar_generation")


def read(folder: Path, name: str) -> bytes:
    plain = folder / name
    if plain.exists():
        return plain.read_bytes()
    return gzip.decompress((folder / f"{name}.gz").read_bytes())


def hours(folder: Path, name: str) -> pl.DataFrame:
    """A row's time follows from its place, so an empty row would shift all those after it."""
    try:
        cells = pl.read_csv(read(folder, name), infer_schema=False)
        filled = cells.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))
        return filled.select(pl.col(*COLUMNS).cast(pl.Float64))
    except pl.exceptions.PolarsError as error:
        sys.exit(f"{name} is not as CityLearn publishes it: {str(error).splitlines()[0]}")


def main(source: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    homes = json.loads(read(source, "schema.json"))["buildings"].values()
    for number, home in enumerate(homes, 1):
        panels = home["pv"]["attributes"]["nominal_power"]
        log = hours(source, home["energy_simulation"]).select(
            time=pl.lit(START) + pl.duration(hours=pl.int_range(pl.len())),
            load=pl.col("non_shiftable_load"),
            generation=pl.col("solar_generation") * panels / 1000,
        )
        log = log.with_columns(net=pl.col("load") - pl.col("generation"))
        log.write_csv(out / f"home-{number:02}.csv", float_precision=4)
    print(f"wrote {len(homes)} homes to {out}")


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else Path(__file__).parent / "homes")
