"""Benchmarks of compression."""

from pathlib import Path

import click

from fedsense_benchmarks.harness import (
    chain_program,
    count,
    counting_rounds,
    show,
    throwaway_platform,
)
from fedsense_cli.commands.lab import overrides, task_file
from fedsense_cli.options import Invocation, common


@click.command()
@count("--size", (10_000, 100_000, 10_000_000), "Weights in the model. Repeatable.")
@count("--repeats", 3, "The best of this many counts.")
@common
def codecs(invocation: Invocation, size: tuple[int, ...], repeats: int) -> None:
    """Time each codec and a model's delta, beside int16."""
    from fedsense_benchmarks.system.compression import measure_codecs

    show(invocation, measure_codecs(size, repeats), by="weights")


@click.command()
@task_file
@overrides
@chain_program
@common
def uploads(invocation: Invocation, file: Path, overrides: tuple[str, ...], chain: str) -> None:
    """Run a task's fleet on a new platform, and count all that its agents send."""
    from fedsense.spec.task_file import read_task_file
    from fedsense_benchmarks.system.compression import measure_uploads
    from fedsense_lab.fleet import assemble_fleet

    fleet = assemble_fleet(read_task_file(file, overrides))
    rounds = fleet.draft.definition.settings.rounds
    with throwaway_platform(chain) as running, counting_rounds(rounds) as on_round:
        show(invocation, measure_uploads(fleet, running.platform, on_round))


COMMANDS = (codecs, uploads)
