"""`fedsense bench`, whose subcommands are in the repository and not in the wheel."""

import os
import pkgutil
import stat
import sys
from functools import cache
from pathlib import Path

import click

from fedsense.errors import BadInputError
from fedsense_cli.options import Invocation, common


class _Benchmarks(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_commands())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _commands().get(cmd_name)


@click.group(cls=_Benchmarks)
@common
def bench(invocation: Invocation) -> None:
    """Measure fedsense beside its peers, from a checkout."""


@cache
def _commands() -> dict[str, click.Command]:
    folder = str(_benchmarks_folder())
    sys.path.insert(0, folder)
    # For the processes that a benchmark starts.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.getenv("PYTHONPATH")]))
    return dict(pkgutil.resolve_name("fedsense_benchmarks.commands:COMMANDS"))


def _benchmarks_folder() -> Path:
    """That of the checkout which holds this file, or else the working folder."""
    for folder in (*Path(__file__).parents, Path.cwd(), *Path.cwd().parents):
        # Any user may leave code in a folder such as /tmp.
        is_shared = folder.stat().st_mode & stat.S_ISVTX
        if not is_shared and (folder / "benchmarks" / "fedsense_benchmarks").is_dir():
            return folder / "benchmarks"
    raise BadInputError(
        "the benchmarks are not part of an installation: "
        "run `fedsense bench` inside a checkout of fedsense's repository"
    )
