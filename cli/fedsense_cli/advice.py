"""Problems with someone's data, each with the `--read` options that mend it."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fedsense.errors import BadInputError

if TYPE_CHECKING:
    from fedsense.data.advice import DataProblem, Remedy


def advice(problems: Iterable["DataProblem"], command: str = "") -> list[str]:
    """One text for each problem. Without `command`, the options are for the one that was typed."""
    from fedsense.data.advice import remedy

    texts = []
    for problem in problems:
        remedies = problem.remedies
        if problem.kind in ("dead", "stuck", "range") and problem.column and not remedies:
            label = "If another column holds it, name that"
            remedies = (remedy(label, f"columns.{problem.column}", "COLUMN"),)
        texts.append("\n".join([f"Warning: {problem.message}", *_lines(remedies, command)]))
    return texts


@contextmanager
def hinting_at_read_option() -> Iterator[None]:
    """Adds to an error about an ambiguous file how `--read` settles it."""
    from fedsense.data.advice import as_problem
    from fedsense.data.questions import AmbiguousInputError

    try:
        yield
    except AmbiguousInputError as error:
        if lines := _lines(as_problem(error).remedies, ""):
            raise BadInputError("\n".join([error.sentence, *lines])) from None
        raise BadInputError(f"{error}, with {_read_option(error.option, 'ANSWER')}") from None


def _lines(remedies: Iterable["Remedy"], command: str) -> list[str]:
    lines = []
    for remedy in remedies:
        options = " ".join(_read_option(each.option, each.value) for each in remedy.answers)
        if command:
            lines += [f"  {remedy.label}:", f"    {command} {options}"]
        else:
            lines.append(f"  {remedy.label}: add {options}")
    return lines


def _read_option(option: str, value: str) -> str:
    """Quoted for a shell, since a column's name is text from someone else's task."""
    return f"--read {shlex.quote(f'{option}={value}')}"
