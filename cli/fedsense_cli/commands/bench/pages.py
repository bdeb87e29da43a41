"""How long pages take, as a task grows."""

import click

from fedsense_cli.options import Invocation, common
from fedsense_cli.output import table


@click.command()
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


COMMANDS = (pages,)
