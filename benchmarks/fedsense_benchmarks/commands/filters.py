"""Filters under attack."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense_benchmarks.harness import prefer_cpu, show
from fedsense_cli.commands.lab import overrides, task_file
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import progress, table

if TYPE_CHECKING:
    from fedsense_benchmarks.models.defence import Run, Trial

_FILE = click.Path(dir_okay=False, path_type=Path)
_scenarios = click.argument("scenarios", nargs=-1, required=True, metavar="FILE[,KEY=VALUE]...")
_log = click.option("--log", type=_FILE, help="Add each run to this file, and skip those in it.")
_filters = click.option(
    "--filter", "filters", multiple=True, default=("default", "version-1"), show_default=True
)


@click.command()
@_scenarios
@click.option("--filter", "filters", multiple=True, help="A defence's name. [default: all]")
@click.option(
    "--attack",
    "attacks",
    multiple=True,
    metavar="NAME[,KEY=VALUE]",
    help='An attack with its options, or "none". [default: all]',
)
@click.option("--seed", "seeds", multiple=True, type=int, default=(1, 2, 3), show_default=True)
@click.option(
    "--attackers",
    type=click.IntRange(1, 99),
    default=30,
    show_default=True,
    help="Percent of each fleet, rounded down.",
)
@overrides
@_log
@click.option("--plot", type=_FILE, help="Draw the results in this PNG, SVG or PDF file.")
@common
def defence(
    invocation: Invocation,
    scenarios: tuple[str, ...],
    filters: tuple[str, ...],
    attacks: tuple[str, ...],
    seeds: tuple[int, ...],
    attackers: int,
    overrides: tuple[str, ...],
    log: Path | None,
    plot: Path | None,
) -> None:
    """Simulate filters under attacks, beside an oracle that knows the attackers."""
    from fedsense.rules.defences import DEFENCES
    from fedsense_benchmarks.models import defence as measuring
    from fedsense_lab.attacks import ATTACKS

    if plot and (plot.suffix not in {".png", ".svg", ".pdf"} or not plot.parent.is_dir()):
        raise click.BadParameter(f"{plot} is no PNG, SVG or PDF in a folder", param_hint="--plot")
    trials = [
        measuring.Trial(
            scenario=scenario,
            seed=seed,
            attack=attack,
            filter=name,
            overrides=overrides,
            attackers_percent=attackers,
        )
        for scenario, seed, attack, name in product(
            scenarios,
            seeds,
            attacks or [measuring.NO_ATTACK, *ATTACKS.names()],
            filters or DEFENCES.names(),
        )
    ]
    runs = _run_all(trials, log)
    cells = measuring.cells(runs)
    if plot:
        from fedsense_benchmarks.models import defence_plot

        defence_plot.plot(cells, plot)
    header = ["Scenario", "Filter", "Runs", *measuring.FIGURES.values()]
    invocation.result(
        {"cells": [cell._asdict() for cell in cells], "runs": [run.model_dump() for run in runs]},
        lambda: table(header, measuring.worst_cases(cells)),
    )


@click.command()
@_scenarios
@_filters
@click.option("--seed", type=int, default=1, show_default=True)
@click.option("--held-out/--no-held-out", default=True, help="Include the held-out attacks.")
@_log
@common
def filter_targets(
    invocation: Invocation,
    scenarios: tuple[str, ...],
    filters: tuple[str, ...],
    seed: int,
    held_out: bool,
    log: Path | None,
) -> None:
    """Hold filters to their targets, in crowds that cheat and crowds that only differ."""
    from fedsense_benchmarks.models import filter_targets as targets

    rows, trials = zip(*targets.trials(scenarios, filters, seed, held_out=held_out), strict=True)
    runs = _run_all(trials, log)
    header = ["Crowd", "Figure", *(f"{name}: met (median, worst)" for name in filters)]
    invocation.result(
        {"runs": [run.model_dump() for run in runs]},
        lambda: table(header, targets.summary(zip(rows, runs, strict=True), filters)),
    )


@click.command()
@task_file
@overrides
@_filters
@common
def filter_time(
    invocation: Invocation, file: Path, overrides: tuple[str, ...], filters: tuple[str, ...]
) -> None:
    """Time the measuring, judging and summing of a round under each filter, beside the last."""
    from fedsense.spec.task_file import read_task_file
    from fedsense_benchmarks.models.filter_time import time_filters
    from fedsense_lab.fleet import assemble_fleet

    prefer_cpu()
    fleet = assemble_fleet(read_task_file(file, overrides), simulated=True)
    show(invocation, {"filter": time_filters(fleet, filters)}, by="filter")


def _run_all(trials: Sequence["Trial"], log: Path | None) -> list["Run"]:
    from fedsense_benchmarks.models.defence import TrialRunner, refuse_mistakes

    refuse_mistakes(trials)
    runner, runs = TrialRunner(log), []
    with progress("Runs", len(trials)) as bar:
        for trial in trials:
            runs.append(runner.run(trial))
            bar.advance()
    return runs


COMMANDS = (defence, filter_targets, filter_time)
