"""What commands print. Results go to standard output, everything else to standard error.

Text is always shown as it is: never read as markup, and with control characters made visible.
"""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

# Terminal escapes, and the marks that reverse the direction of text. Tabs and newlines stay.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def at_a_terminal() -> bool:
    """Whether there is someone to ask."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def note(message: str) -> None:
    """Tell the user what is going on."""
    click.echo(printable(message), err=True)


@dataclass
class Output:
    """A command's standard output: text for people, or exactly one JSON object."""

    as_json: bool = False
    answered: bool = False

    def result(self, data: Mapping[str, Any], text: str | Callable[[], str]) -> None:
        """Print the command's one result."""
        if self.as_json:
            self._answer(data)
        else:
            click.echo(printable(text() if callable(text) else text))

    def failure(self, message: str, status: int) -> None:
        """Report why the command ends."""
        note(f"Error: {message}")
        if self.as_json:
            self._answer({"error": message, "status": status})

    def _answer(self, data: Mapping[str, Any]) -> None:
        if not self.answered:
            click.echo(json.dumps(data))
            self.answered = True


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay rows out in columns, one line each."""
    from rich.cells import cell_len, set_cell_size

    lines = [[" ".join(printable(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)


@dataclass
class Bar:
    """A progress bar that is being shown."""

    _progress: "Progress"
    _task: "TaskID"

    def advance(self, steps: int = 1) -> None:
        self._progress.advance(self._task, steps)

    def update(
        self, *, done: int | None = None, total: int | None = None, label: str | None = None
    ) -> None:
        description = None if label is None else printable(label)
        self._progress.update(self._task, completed=done, total=total, description=description)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Bar]:
    """Show a bar on standard error. Where that is no terminal, only its last state is printed."""
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(text_format="{task.completed:.0f}/{task.total:.0f}"),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True, markup=False, emoji=False, highlight=False),
        redirect_stdout=False,
        refresh_per_second=5,
    ) as shown:
        yield Bar(shown, shown.add_task(printable(label), total=total))
