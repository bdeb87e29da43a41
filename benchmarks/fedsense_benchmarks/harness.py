"""What the benchmark commands share: options, a throwaway platform, and a table of figures."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from fedsense_cli.output import Output, progress, table

if TYPE_CHECKING:
    from fedsense_client import Platform
    from fedsense_platform.settings import Settings

# Where the scenarios read the public data sets. Git ignores it.
DATA = Path(__file__).parents[1] / "data"

FEDSENSE = (sys.executable, str(Path(sys.executable).with_name("fedsense")))

# Any other setting in the environment may name the user's own services or files.
_TUNING = {"worker_processes", "log_level"}

chain_program = click.option(
    "--chain", type=click.Choice(["ganache", "anvil"]), default="ganache", show_default=True
)
mnist_folder = click.option(
    "--mnist",
    type=click.Path(file_okay=False, path_type=Path),
    default=DATA / "mnist",
    help="The folder of MNIST's four files. [default: benchmarks/data/mnist]",
)


def count(
    name: str, default: int | tuple[int, ...], help: str | None = None, least: int = 1
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """An option that is a whole number. With several defaults it is repeatable."""
    several, kind = isinstance(default, tuple), click.IntRange(least)
    return click.option(
        name, type=kind, default=default, multiple=several, show_default=True, help=help
    )


def prefer_cpu() -> None:
    """Flower and the plain loop train there, so that times compare."""
    os.environ.setdefault("FEDSENSE_DEVICE", "cpu")


def forget_own_services() -> None:
    from fedsense_platform.settings import Settings

    for name in {*Settings.model_fields, "token"} - _TUNING:
        os.environ.pop(f"FEDSENSE_{name.upper()}", None)


class RunningPlatform(NamedTuple):
    platform: "Platform"
    # The first process of each service, and the supervisor of them all.
    services: dict[str, int]
    supervisor: int
    settings: "Settings"


@contextmanager
def throwaway_platform(chain: str) -> Iterator[RunningPlatform]:
    from fedsense_ops.operators import acting_as
    from fedsense_ops.services import control
    from fedsense_ops.services.run_folder import RunFolder

    prefer_cpu()
    forget_own_services()
    with (
        TemporaryDirectory(prefix="fedsense-bench-") as home,
        control.running(Path(home), {"chain_program": chain}, progress=progress) as settings,
        acting_as(settings, "bench") as platform,
    ):
        folder = RunFolder(settings.home)
        services = {name: process["pid"] for name, process in folder.processes().items()}
        supervisor = folder.supervisor()
        assert supervisor is not None
        yield RunningPlatform(platform, services, supervisor, settings)


@contextmanager
def counting_rounds(total: int) -> Iterator[Callable[[int], None]]:
    with progress("Rounds", total) as bar:
        yield lambda done: bar.update(done=done)


def show(output: Output, figures: Mapping[str, Any], by: str | None = None) -> None:
    """One figure to a line. Under the key `by`, each entry is a column."""
    if by is None:
        header, columns = ["Figure", "Value"], [dict(_flat(figures))]
    else:
        header, columns = (
            [by, *map(str, figures[by])],
            [dict(_flat(it)) for it in figures[by].values()],
        )
    rows = [[name, *(column.get(name, "") for column in columns)] for name in columns[0]]
    output.result(figures, lambda: table(header, rows))


def _flat(figures: Mapping[str, Any], within: str = "") -> Iterator[tuple[str, str]]:
    """Lists are left to --json."""
    for key, value in figures.items():
        name = within + key.replace("_", " ")
        if isinstance(value, Mapping):
            yield from _flat(value, f"{name}: ")
        elif isinstance(value, float):
            yield name, f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        elif not isinstance(value, list):
            yield name, str(value)
