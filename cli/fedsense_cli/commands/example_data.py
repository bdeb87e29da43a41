"""Files for the examples whose data takes more than a download."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError
from fedsense_cli.options import Invocation, common, reading_answers, with_answers

if TYPE_CHECKING:
    import polars as pl

folder = click.argument("folder", type=click.Path(file_okay=False, path_type=Path))


@click.group("example-data")
@common
def example_data(invocation: Invocation) -> None:
    """Write the data of an example task."""


@example_data.command()
@click.argument("loads", type=click.Path(exists=True, path_type=Path))
@folder
@click.option(
    "--column",
    "columns",
    multiple=True,
    default=[f"Zone {zone} Power Consumption" for zone in (1, 2, 3)],
    help="A column of LOADS that gives a load's shape. Repeatable. [default: Tetouan's zones]",
)
@click.option("--buses", type=click.Choice([14, 118]), default=14, show_default=True)
@click.option("--participants", type=click.IntRange(1, 100), default=4, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@reading_answers
@common
def grid(
    invocation: Invocation,
    loads: Path,
    folder: Path,
    columns: tuple[str, ...],
    buses: int,
    participants: int,
    seed: int,
    answers: tuple[str, ...],
) -> None:
    """Simulate an IEEE grid's measurements under false-data attacks, from real LOADS."""
    from fedsense.spec.data import ReadOptions
    from fedsense_lab.grid.network import Network
    from fedsense_lab.grid.records import load_shapes, records

    shapes = load_shapes(loads, columns, with_answers(ReadOptions(), answers))
    _write(invocation, folder, records(Network(buses), shapes, participants, seed))


@example_data.command()
@folder
@common
def traffic(invocation: Invocation, folder: Path) -> None:
    """Write Auckland's hourly counts of foot traffic, a file for each street."""
    from fedsense_lab.traffic import streets

    _write(invocation, folder, streets())


def _write(
    invocation: Invocation, into: Path, tables: Iterable[tuple[str, "pl.DataFrame"]]
) -> None:
    # Files of an earlier run would join the fleet, and other files must not be replaced.
    if into.exists() and any(into.iterdir()):
        raise BadInputError(f"{into} is not empty: name a new folder")
    into.mkdir(parents=True, exist_ok=True)
    rows = {}
    for name, table in tables:
        table.write_parquet(into / f"{name}.parquet")
        rows[f"{name}.parquet"] = table.height
    text = f"Wrote {len(rows)} files, with {sum(rows.values()):,} rows, in {into}"
    invocation.result({"folder": str(into), "rows": rows}, text)
