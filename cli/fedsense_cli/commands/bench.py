"""Benchmarks, each beside its peer or floor."""

from itertools import product
from pathlib import Path

import click

from fedsense_cli.commands import (
    bench_codecs,
    bench_crowds,
    bench_groups,
    bench_platform,
    bench_privacy,
    bench_rules,
)
from fedsense_cli.commands.bench_grid import false_data
from fedsense_cli.commands.bench_methods import methods
from fedsense_cli.commands.bench_tracks import coalitions, forks
from fedsense_cli.commands.lab import overrides, task_file
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import progress, table

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group(
    commands=[
        false_data,
        *bench_platform.COMMANDS,
        *bench_rules.COMMANDS,
        *bench_privacy.COMMANDS,
        *bench_crowds.COMMANDS,
        *bench_codecs.COMMANDS,
        *bench_groups.COMMANDS,
    ]
)
@common
def bench(invocation: Invocation) -> None:
    """Measure fedsense beside its peers."""


bench.add_command(methods)
bench.add_command(coalitions)
bench.add_command(forks)


@bench.command()
@click.argument("scenarios", nargs=-1, required=True, metavar="FILE[,KEY=VALUE]...")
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
@click.option("--log", type=_FILE, help="Add each run to this file, and skip those that it holds.")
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
    from fedsense_lab.attacks import ATTACKS
    from fedsense_lab.bench import defence as measuring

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
    measuring.refuse_mistakes(trials)
    runner, runs = measuring.Bench(log), []
    with progress("Runs", len(trials)) as bar:
        for trial in trials:
            runs.append(runner.run(trial))
            bar.advance()
    cells = measuring.cells(runs)
    if plot:
        from fedsense_lab.bench import defence_plot

        defence_plot.plot(cells, plot)
    header = ["Scenario", "Filter", "Runs", *measuring.FIGURES.values()]
    invocation.result(
        {"cells": [cell._asdict() for cell in cells], "runs": [run.model_dump() for run in runs]},
        lambda: table(header, measuring.worst_cases(cells)),
    )


@bench.command()
@click.option("--participants", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=200, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=25, show_default=True)
@common
def pages(invocation: Invocation, participants: int, rounds: int, repeats: int) -> None:
    """Time the pages of a large task, beside one of 10 participants and 20 rounds."""
    from fedsense_cli.page_bench import Size, measure_pages

    found = measure_pages(Size(10, 20), Size(participants, rounds), repeats)
    figures = ("small_ms", "large_ms", "ratio")
    rows = [(each["page"], *(f"{each[name]:.1f}" for name in figures)) for each in found]
    invocation.result({"pages": found}, table(["Page", "Small, ms", "Large, ms", "Ratio"], rows))


@bench.command()
@task_file
@overrides
@common
def audit(invocation: Invocation, file: Path, overrides: tuple[str, ...]) -> None:
    """Run a task file's fleet, and time a full audit beside the rounds that it checks."""
    from fedsense_cli.operators import acting_as
    from fedsense_cli.services.control import running
    from fedsense_lab.bench.audit import measure_audit

    with running(invocation.home) as settings, acting_as(settings, "bench") as platform:
        found = measure_audit(platform, file, overrides)
    names = ("rounds_seconds", "full_seconds", "public_seconds", "ratio")
    header = ["Rounds, s", "Full audit, s", "Public audit, s", "Full over rounds"]
    invocation.result(found, table(header, [[f"{found[name]:.2f}" for name in names]]))
