"""The benchmark of a GPU."""

from pathlib import Path

import click

from fedsense_benchmarks.harness import count, show
from fedsense_cli.commands.lab import overrides, read_fleet, task_file
from fedsense_cli.options import Invocation, common


@click.command()
@task_file
@overrides
@count("--repeats", 5, "The median of this many counts.")
@common
def devices(invocation: Invocation, file: Path, overrides: tuple[str, ...], repeats: int) -> None:
    """Time a task's training and measuring on the CPU, and on the GPU if there is one."""
    from fedsense_benchmarks.system.gpu import measure_devices

    fleet = read_fleet(file, overrides, simulated=True)
    show(invocation, {"work": measure_devices(fleet, repeats)}, by="work")


COMMANDS = (devices,)
