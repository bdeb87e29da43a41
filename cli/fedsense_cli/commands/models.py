"""Getting a trained model out, and predicting with it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError
from fedsense_cli.options import (
    Invocation,
    common,
    reading_answers,
    with_answers,
)
from fedsense_cli.output import note, table

if TYPE_CHECKING:
    import polars as pl

    from fedsense.export import ExportedModel

_ROWS_SHOWN = 24


def _check_unused(
    context: click.Context, option: click.Parameter, path: Path | None
) -> Path | None:
    """Refuses a file that exists now, and not after all the rounds have run."""
    if path:
        from fedsense.export.exported import destinations

        destinations(path)
    return path


export_to = click.option(
    "--export",
    type=click.Path(path_type=Path),
    callback=_check_unused,
    metavar="FILE",
    help="Write the final model to FILE.safetensors and FILE.onnx.",
)


def write_model(exported: "ExportedModel", path: Path) -> None:
    note(f"Wrote {' and '.join(map(str, exported.save(path)))}.")


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--steps", type=int, help="How many steps ahead. [default: the task's horizon]")
@click.option("--latest", is_flag=True, help="Predict only from the end of the data.")
@reading_answers
@click.option(
    "--csv",
    "csv_path",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write every row to this file, or with - to standard output.",
)
@click.option("--replace", "--force", is_flag=True, help="Replace the CSV file if it exists.")
@common
def predict(
    invocation: Invocation,
    model: Path,
    data: Path,
    steps: int | None,
    latest: bool,
    answers: tuple[str, ...],
    csv_path: Path | None,
    replace: bool,
) -> None:
    """Predict from DATA, a file or folder, with a MODEL from `task export`."""
    from fedsense.spec.data import ReadOptions
    from fedsense.spreadsheets import times_as_text, to_csv

    to_output = csv_path == Path("-")
    if to_output and invocation.as_json:
        raise BadInputError("standard output takes --json or --csv -, not both")
    if csv_path and not to_output and csv_path.exists() and not replace:
        raise BadInputError(f"{csv_path} exists: name another file, or add --replace")
    options = with_answers(ReadOptions(), answers)
    from fedsense.export import load

    exported = load(model)
    found = exported.predict(data, steps=steps, read=options, latest=latest)
    settings = exported.card.settings.data
    if steps and steps > settings.horizon:
        note(f"Steps past {settings.horizon} build on earlier forecasts, so they are less sure.")
    fields: dict[str, object] = {"target": settings.target, "rows": len(found)}
    if to_output:
        invocation.result({}, to_csv(found).removesuffix("\n"))
    elif csv_path:
        csv_path.write_text(to_csv(found), encoding="utf-8")
        fields["file"] = str(csv_path)
        invocation.result(fields, f"Wrote {len(found):,} predictions to {csv_path}.")
    else:
        fields["predictions"] = times_as_text(found).to_dicts() if invocation.as_json else []
        invocation.result(fields, lambda: _text(times_as_text(found), max(steps or 0, _ROWS_SHOWN)))


def _text(found: "pl.DataFrame", most: int) -> str:
    rows = [
        [f"{cell:.7g}" if isinstance(cell, float) else cell for cell in row]
        for row in found.tail(most).iter_rows()
    ]
    rest = f"\n\nThe last {most} of {len(found):,} rows. --csv FILE or --json gives all."
    return table(found.columns, rows) + (rest if len(found) > most else "")
