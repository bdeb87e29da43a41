"""Benchmarks of masked groups and of edges. Each starts a platform of its own."""

from pathlib import Path

import click

from fedsense_benchmarks.harness import chain_program, count, mnist_folder, show, throwaway_platform
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import note

_hidden = count("--hidden", 128, "The width of the MLP: 128 gives 101,770 parameters.")


@click.command()
@count("--agents", 30, least=5)
@_hidden
@click.option("--train", is_flag=True, help="Agents train on MNIST. Otherwise they only encode.")
@count("--rounds", 5, "Rounds that are measured in each task, after its first.")
@count("--repeats", 2, "Pairs of a plain and a masked task.")
@count("--processes", 2, "Processes that host the agents.")
@chain_program
@mnist_folder
@common
def masking(
    invocation: Invocation,
    agents: int,
    hidden: int,
    train: bool,
    rounds: int,
    repeats: int,
    processes: int,
    chain: str,
    mnist: Path,
) -> None:
    """Time rounds under secure aggregation, beside plain ones."""
    from dataclasses import replace

    from fedsense_benchmarks.system.secure_aggregation import measure_cost
    from fedsense_benchmarks.workloads import small, untrained

    work = replace(small(agents, mnist), hidden=hidden) if train else untrained(agents, hidden)
    with throwaway_platform(chain) as running:
        found = measure_cost(running.platform, work, rounds, repeats, processes)
    show(invocation, found)


@click.command("drop-outs")
@count("--agents", 30, least=5)
@_hidden
@count("--rounds", 20)
@click.option("--percent", type=click.IntRange(0, 100), default=30, show_default=True)
@count("--deadline", 5, "Seconds. Each round waits them out, since nobody says goodbye.")
@chain_program
@common
def drop_outs(
    invocation: Invocation,
    agents: int,
    hidden: int,
    rounds: int,
    percent: int,
    deadline: int,
    chain: str,
) -> None:
    """Check masked groups' sums against plain ones, while agents fall silent at any step."""
    from fedsense_benchmarks.system.secure_aggregation import measure_drop_outs
    from fedsense_benchmarks.workloads import untrained
    from fedsense_cli.audits import audit_at_home
    from fedsense_ops.record import HomeRecord

    with throwaway_platform(chain) as running:
        work, key_of = untrained(agents, hidden), HomeRecord(running.settings).task_key
        found = measure_drop_outs(running.platform, work, rounds, percent, deadline, key_of)
        found["audit"] = audit_at_home(running.settings, found.pop("task"))
    show(invocation, found)
    if found["exact"] != found["opened"] or found["audit"] != "pass":
        raise click.exceptions.Exit(1)


@click.command()
@count("--agents", 100, "In each task.", least=3)
@click.option("--edges", "edge_count", type=click.IntRange(1, 64), default=5, show_default=True)
@count("--tasks", (1, 3, 10), "How many run at once. Repeatable.")
@_hidden
@count("--rounds", 2, "Rounds that are timed, after the first.")
@count("--megabits", 50, "What the platform's link carries each way, in a second.")
@count("--delay-ms", 20, "What it adds each way.", least=0)
@chain_program
@common
def edges(
    invocation: Invocation,
    agents: int,
    edge_count: int,
    tasks: tuple[int, ...],
    hidden: int,
    rounds: int,
    megabits: int,
    delay_ms: int,
    chain: str,
) -> None:
    """Count bytes and time rounds with edges and without, over a throttled link."""
    from fedsense_benchmarks.system.edges import measure_edges
    from fedsense_benchmarks.workloads import untrained

    found = {}
    with throwaway_platform(chain) as running:
        for at_once in tasks:
            note(f"Running {at_once} at once.")
            found[at_once] = measure_edges(
                running.platform,
                untrained(agents, hidden),
                edges=edge_count,
                tasks=at_once,
                rounds=rounds,
                megabits=megabits,
                delay=delay_ms / 1000,
            )
    show(invocation, {"tasks": found}, by="tasks")


COMMANDS = (masking, drop_outs, edges)
