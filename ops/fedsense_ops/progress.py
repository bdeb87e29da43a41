"""How a caller follows a long step. The CLI passes its `progress`, which draws a bar."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import Protocol


class Bar(Protocol):
    def advance(self) -> None: ...


# Takes a label and the number of steps.
Progress = Callable[[str, int], AbstractContextManager[Bar]]


def no_progress(label: str, total: int) -> AbstractContextManager[Bar]:
    return nullcontext(SimpleNamespace(advance=lambda: None))
