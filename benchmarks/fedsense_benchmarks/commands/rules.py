"""Benchmarks that need no services."""

from pathlib import Path

import click

from fedsense_benchmarks.harness import count, mnist_folder, prefer_cpu, show
from fedsense_cli.commands.lab import overrides, task_file
from fedsense_cli.options import Invocation, common

repeats = count("--repeats", 3, "The best of this many counts.")


@click.command()
@count("--updates", 100, least=5)
@count("--size", 1_000_000, "Values in each update.", least=100)
@repeats
@click.option(
    "--peers",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    help="A folder into which flwr or byzfl is installed. Repeatable.",
)
@common
def kernels(
    invocation: Invocation, updates: int, size: int, repeats: int, peers: tuple[Path, ...]
) -> None:
    """Time the aggregation rules, beside Flower's, ByzFL's and plain NumPy."""
    from fedsense_benchmarks.system.aggregation import measure_with_peers

    show(invocation, measure_with_peers(peers, updates, size, repeats), by="rules")


@click.command()
@count("--agents", 30, least=3)
@count("--rounds", 40)
@repeats
@mnist_folder
@common
def simulate(invocation: Invocation, agents: int, rounds: int, repeats: int, mnist: Path) -> None:
    """Time a simulation on MNIST, beside a plain training loop."""
    from fedsense_benchmarks.system.simulator import measure_simulation

    prefer_cpu()
    show(invocation, measure_simulation(mnist, agents, rounds, repeats))


@click.command()
@count("--rows", 10_000_000, least=1000)
@repeats
@click.option(
    "--form",
    "forms",
    multiple=True,
    type=click.Choice(["plain", "decimal-comma", "epoch", "day-first"]),
    help="How the file is written. Repeatable. [default: all]",
)
@common
def loading(invocation: Invocation, rows: int, repeats: int, forms: tuple[str, ...]) -> None:
    """Time loading a large CSV file, beside polars alone."""
    from fedsense_benchmarks.system.csv_reader import measure_loading

    show(invocation, measure_loading(rows, repeats, forms))


@click.command()
@task_file
@overrides
@click.option(
    "--payout", "rules", multiple=True, default=["marginal", "shapley"], show_default=True
)
@count("--seeds", 3, least=2)
@common
def bonus(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    rules: tuple[str, ...],
    seeds: int,
) -> None:
    """Measure how much of the bonus is a participant's own doing, and how much is chance."""
    from fedsense_benchmarks.incentives.bonus import measure_bonus

    show(invocation, {"payout": measure_bonus(file, overrides, rules, seeds)}, by="payout")


COMMANDS = (kernels, simulate, loading, bonus)
