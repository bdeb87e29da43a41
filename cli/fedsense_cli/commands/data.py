"""`fedsense data`: see what is read from a file before anything trains on it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedsense_cli.advice import advice, hinting_at_read_option
from fedsense_cli.options import (
    Invocation,
    common,
    reading_answers,
    with_answers,
)
from fedsense_cli.output import table

if TYPE_CHECKING:
    from fedsense.data.steps import Steps


@click.group()
@common
def data(invocation: Invocation) -> None:
    """Look at files of readings."""


@data.command()
@click.argument("file", type=click.Path(path_type=Path))
@reading_answers
@click.option(
    "--task",
    "task_path",
    type=click.Path(path_type=Path),
    help="A task file: also count the usable windows, and look for faults of the sensor.",
)
@common
def inspect(
    invocation: Invocation, file: Path, answers: tuple[str, ...], task_path: Path | None
) -> None:
    """Show what is read from FILE, which may be a folder or an archive."""
    from fedsense.data import inspection
    from fedsense.spec.data import ReadOptions
    from fedsense.spec.task_file import read_task_file

    task = read_task_file(task_path) if task_path else None
    options = with_answers(task.settings.data.read if task else ReadOptions(), answers)
    with hinting_at_read_option():
        found = inspection.inspect(file, options).model_dump(exclude={"first_rows", "plot"})
        fitness = inspection.inspect_for_task(file, task, options) if task else None
    if fitness:
        notes = list(dict.fromkeys([*found["notes"], *fitness.notes]))
        found |= fitness.model_dump(mode="json") | {"notes": notes}
    invocation.result(found, lambda: _text(found, advice(fitness.problems) if fitness else []))


@data.command()
@click.argument("file", type=click.Path(path_type=Path))
@reading_answers
@click.option(
    "--task", "task_path", type=click.Path(path_type=Path), required=True, help="A task file."
)
@common
def steps(invocation: Invocation, file: Path, answers: tuple[str, ...], task_path: Path) -> None:
    """Show what a task gets from FILE: each step's values, before gaps are filled."""
    from fedsense.data.steps import steps_for_task
    from fedsense.spec.task_file import read_task_file

    task = read_task_file(task_path)
    with hinting_at_read_option():
        found = steps_for_task(file, task, with_answers(task.settings.data.read, answers))
    rows = found.frame.to_dicts() if invocation.as_json else []
    fields = {"steps": rows, "quantities": found.columns, "notes": found.notes}
    invocation.result(fields, lambda: _steps_text(found))


def _steps_text(found: "Steps") -> str:
    frame = found.frame if found.frame["time"].count() else found.frame.drop("time")
    rows = (["-" if cell is None else cell for cell in row] for row in frame.iter_rows())
    remarks = [*(f"{name} is {words}" for name, words in found.columns.items()), *found.notes]
    return "\n".join([table(frame.columns, rows), "", *remarks])


def _text(found: dict[str, Any], warnings: list[str]) -> str:
    headline = f"{found['rows']:,} rows"
    if found["start"]:
        headline += f" from {found['start']} to {found['end']}"
    if found["step_seconds"]:
        headline += f", usually {found['step_seconds']:g} s apart"
    if "windows" in found:
        headline += f"; {found['windows']:,} usable windows"
    header = ("column", "type", "quantity", "unit", "missing", "mean")
    parts = [
        headline,
        table(header, map(_cells, found["columns"])),
        "\n".join(f"{name} is {words}" for name, words in found.get("quantities", {}).items()),
        "\n".join(found["notes"]),
        *warnings,
    ]
    return "\n\n".join(filter(None, parts))


def _cells(column: dict[str, Any]) -> list[str]:
    words = [column[key] or "" for key in ("name", "type", "quantity", "unit")]
    return [
        *words,
        f"{column['missing']:,}",
        "" if column["mean"] is None else f"{column['mean']:.6g}",
    ]
