"""How long pages and commands take, as a home grows."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from fedsense_benchmarks.harness import count, forget_own_services
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import table

if TYPE_CHECKING:
    from fedsense_benchmarks.response_times.comparison import Asker


def _sized(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--only", multiple=True, help="Those that start so. Repeatable."),
        click.option(
            "--keep",
            type=click.Path(file_okay=False, path_type=Path),
            help="Keep the homes in this folder, and use those that are there.",
        ),
        count("--rounds", 200),
        count("--participants", 1000, least=10),
    ):
        command = option(command)
    return command


@click.command()
@_sized
@count("--repeats", 9)
@common
def pages(invocation: Invocation, **options: Any) -> None:
    """Time the pages of a large home, beside one of 10 participants and 20 rounds."""
    from fedsense_benchmarks.response_times.pages import PAGES, browsing

    _compare(invocation, PAGES, browsing, **options)


@click.command()
@_sized
@count("--repeats", 3)
@common
def commands(invocation: Invocation, **options: Any) -> None:
    """Time the commands in a large home, beside one of 10 participants and 20 rounds."""
    from fedsense_benchmarks.response_times import commands

    _compare(invocation, commands.COMMANDS, commands.commanding, **options)


def _compare(
    invocation: Invocation,
    names: Sequence[str],
    asker: "Asker",
    participants: int,
    rounds: int,
    keep: Path | None,
    only: tuple[str, ...],
    repeats: int,
) -> None:
    from fedsense_benchmarks.response_times.comparison import compare
    from fedsense_benchmarks.response_times.homes import Size

    forget_own_services()
    chosen = [name for name in names if name.startswith(only or "")]
    with TemporaryDirectory(prefix="fedsense-bench-") as folder:
        found = compare(chosen, asker, keep or Path(folder), Size(participants, rounds), repeats)
    figures = ("small_ms", "large_ms", "first_ms")
    rows = [(each["name"], *(f"{each[name]:,.0f}" for name in figures)) for each in found]
    header = ["", "Small, ms", "Large, ms", "Large, first time"]
    invocation.result({"times": found}, table(header, rows))


COMMANDS = (pages, commands)
