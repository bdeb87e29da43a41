"""Benchmarks of the topologies with several models, each beside FedAvg."""

from pathlib import Path

import click

from fedsense_benchmarks.harness import count, prefer_cpu, show
from fedsense_cli.commands.lab import overrides, task_file
from fedsense_cli.options import Invocation, common

seeds = count("--seed", (2, 3, 4), "Of the fleet. Repeatable.", least=0)


@click.command()
@task_file
@overrides
@seeds
@count("--size", (17, 100, 1000), "A number of microgrids to time the formation of. Repeatable.")
@common
def coalitions(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    seed: tuple[int, ...],
    size: tuple[int, ...],
) -> None:
    """Compare coalitions with exhaustive search, standing alone and FedAvg."""
    from fedsense_benchmarks.models.topologies import measure_coalitions

    prefer_cpu()
    found = {each: measure_coalitions(file, overrides, each, size) for each in seed}
    show(invocation, {"seed": found}, by="seed")


@click.command()
@task_file
@overrides
@seeds
@common
def forks(
    invocation: Invocation, file: Path, overrides: tuple[str, ...], seed: tuple[int, ...]
) -> None:
    """Compare fork and merge with FedAvg, on a fleet with fleet.populations."""
    from fedsense_benchmarks.models.topologies import measure_forks

    prefer_cpu()
    show(invocation, {"seed": {it: measure_forks(file, overrides, it) for it in seed}}, by="seed")


COMMANDS = (coalitions, forks)
