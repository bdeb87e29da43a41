"""Problems with someone's data, each with the `--read` options that mend it."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fedsense.errors import BadInputError

if TYPE_CHECKING:
    from fedsense.data.advice import DataProblem, Remedy


def read_options(remedy: "Remedy") -> str:
    """Quoted for a shell, since a column's name is text from someone else's task."""
    return " ".join(
        f"--read {shlex.quote(f'{each.option}={each.value}')}" for each in remedy.answers
    )


def advice(problems: Iterable["DataProblem"], command: str = "") -> list[str]:
    """One text for each problem. `command` is what the options are to follow."""
    texts = []
    for problem in problems:
        lines = [f"Warning: {problem.message}"]
        for remedy in problem.remedies:
            lines += [f"  {remedy.label}:", f"    {f'{command} {read_options(remedy)}'.lstrip()}"]
        texts.append("\n".join(lines))
    return texts


@contextmanager
def hinting_at_read_option() -> Iterator[None]:
    """Adds to an error about an ambiguous file how `--read` settles it."""
    from fedsense.data.advice import as_problem
    from fedsense.data.questions import AmbiguousInputError

    try:
        yield
    except AmbiguousInputError as error:
        choices = " or ".join(map(read_options, as_problem(error).remedies))
        unnamed = f"--read {shlex.quote(f'{error.option}=ANSWER')}"
        raise BadInputError(f"{error}, with {choices or unnamed}") from None
