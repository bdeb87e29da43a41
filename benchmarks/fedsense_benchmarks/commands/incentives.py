"""Benchmarks of choosing and paying a crowd. They need no services."""

from pathlib import Path

import click

from fedsense_benchmarks.harness import count, prefer_cpu, show
from fedsense_cli.commands.lab import overrides, task_file
from fedsense_cli.options import Invocation, common

seeds = count("--seeds", 5)


@click.command()
@task_file
@overrides
@count("--places", 10, "Updates in a round.", least=3)
@click.option("--target", default=0.92, show_default=True, help="The test score to reach.")
@seeds
@common
def fedcs(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    places: int,
    target: float,
    seeds: int,
) -> None:
    """Time FedCS and random selection to a score, on a fleet with stragglers."""
    from fedsense_benchmarks.incentives.selection import measure_fedcs

    figures = measure_fedcs(file, overrides, places, target, seeds)
    show(invocation, {"selection": figures}, by="selection")


@click.command()
@task_file
@overrides
@count("--places", 10, "Updates in a round.", least=3)
@seeds
@common
def coverage(
    invocation: Invocation, file: Path, overrides: tuple[str, ...], places: int, seeds: int
) -> None:
    """Count the cells that a round covers, beside selection by reputation alone."""
    from fedsense_benchmarks.incentives.selection import measure_coverage

    show(
        invocation, {"selection": measure_coverage(file, overrides, places, seeds)}, by="selection"
    )


@click.command()
@task_file
@overrides
@count("--load", (80, 100, 120), "The fleet's costs, in percent of the reward. Repeatable.")
@seeds
@common
def fli(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    load: tuple[int, ...],
    seeds: int,
) -> None:
    """Measure unmet costs under FLI, beside equal and proportional sharing."""
    from fedsense_benchmarks.incentives.regret import measure_regret

    show(invocation, {"payout": measure_regret(file, overrides, load, seeds)}, by="payout")


@click.command()
@task_file
@overrides
@seeds
@count("--steps", 3000, "Of Q-learning, for each seed.", least=10)
@click.option(
    "--worth",
    type=click.FloatRange(0.01, 1000),
    default=1.0,
    show_default=True,
    help="What a model with no loss is worth to you, in multiples of the task's escrow.",
)
@common
def pricing(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    seeds: int,
    steps: int,
    worth: float,
) -> None:
    """Learn a task's prices by deep Q-learning, and print the policy for its task file."""
    from fedsense_benchmarks.incentives.prices import measure_pricing

    prefer_cpu()
    figures = measure_pricing(file, overrides, seeds, steps, worth)
    if invocation.as_json:
        return show(invocation, figures)
    show(invocation, figures["fit"])
    for part in ("pricing", "task"):
        click.echo()
        show(invocation, {part: figures[part]}, by=part)
    rows = "".join(f"  {list(row)},\n" for row in figures["policy"])
    return click.echo(f'\n[payout]\nname = "learned"\npolicy = [\n{rows}]')


@click.command()
@count("--size", (30, 5000), "People online. Repeatable.", least=3)
@common
def crowds(invocation: Invocation, size: tuple[int, ...]) -> None:
    """Time each selector and payout rule for a round, on small and large crowds."""
    from fedsense.limits import LIMITS
    from fedsense_benchmarks.incentives.rule_times import measure_crowds

    LIMITS.enforce("participants", max(size), "the crowd")
    show(invocation, {"rule": measure_crowds(size)}, by="rule")


COMMANDS = (fedcs, coverage, fli, pricing, crowds)
