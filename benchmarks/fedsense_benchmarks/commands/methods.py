"""The benchmark of training methods."""

from itertools import product
from pathlib import Path
from typing import Any

import click

from fedsense_benchmarks.harness import count, prefer_cpu
from fedsense_cli.commands.lab import overrides
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import progress, table

_HEADINGS = {
    "score": "Score",
    "home_score": "At home",
    "worst_home_error": "Worst error",
    "rejected_percent": "Rejected, %",
    "worst_person_percent": "Worst person, %",
    "attackers_pay_percent": "Attackers' pay, %",
    "rounds": "Rounds",
    "updates": "Updates",
    "steps": "Steps",
    "upload_mb": "Sent, MB",
    "clock_seconds": "Clock, s",
    "cpu_seconds": "CPU, s",
}


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--method",
    "chosen",
    multiple=True,
    metavar="NAME[,KEY=VALUE]",
    help="A trainer, or shared, stopping, fine-tuned, pretrained, train-all-share-head or head. "
    "[default: all]",
)
@count("--seed", (1,), least=0)
@overrides
@common
def methods(
    invocation: Invocation,
    files: tuple[Path, ...],
    chosen: tuple[str, ...],
    seed: tuple[int, ...],
    overrides: tuple[str, ...],
) -> None:
    """Simulate task files with each training method: its score, honest rejections and time."""
    from fedsense.wire.records import suggest
    from fedsense_benchmarks.models.trainers import mean_of, measure_method, method_names

    prefer_cpu()
    known = method_names()
    for name in {each.split(",")[0] for each in chosen} - set(known):
        raise click.BadParameter(f"{name!r}{suggest(name, known)}", param_hint="--method")
    pairs, found = list(product(files, chosen or known)), list[dict[str, Any]]()
    with progress("Methods", len(pairs)) as bar:
        for file, method in pairs:
            runs = [measure_method(file, overrides, method, each) for each in seed]
            found.append({"task": file.stem, "method": method} | mean_of(runs))
            bar.advance()
    shown = [key for key in _HEADINGS if any(each[key] is not None for each in found)]
    rows = [[each["task"], each["method"], *(_cell(each[key]) for key in shown)] for each in found]
    header = ["Task", "Method", *(_HEADINGS[key] for key in shown)]
    invocation.result({"methods": found}, table(header, rows))


def _cell(figure: float | None) -> str:
    if figure is None:
        return ""
    return f"{figure:.4g}" if abs(figure) < 1000 else f"{figure:,.0f}"


COMMANDS = (methods,)
