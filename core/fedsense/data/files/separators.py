"""Which character divides the lines of a text file into cells."""

import csv
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fedsense.data.files.cells import is_value
from fedsense.data.files.layout import Layout, body_of, usual_width
from fedsense.data.questions import AmbiguousInputError, quoted
from fedsense.spec.data import SEPARATORS, ReadOptions

if TYPE_CHECKING:
    from _csv import Reader

# Of two that fit equally well, the earlier is rarer inside a cell.
_TRIED = "\t;|, "
_NAMES = {mark: name for name, mark in SEPARATORS.items()}
_SUGGESTED = "~^#@,"


def split_lines(lines: Iterable[str], separator: str) -> "Reader":
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_line(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(split_lines([line], separator), [])]


def find_separator(lines: list[str], options: ReadOptions, name: str) -> str:
    """The one that cuts the readings into whole values, and a row of names into several."""
    if options.separator:
        return SEPARATORS.get(options.separator, options.separator)
    if lines and (declared := re.match(r'"?sep=([\t -~])"?\s*$', lines[0], re.IGNORECASE)):
        return declared[1]
    text = "".join(lines)
    if not options.decimal and all(re.fullmatch(r"(-?\d+,\d+)?", line.strip()) for line in lines):
        question = f"{name}: a line such as {quoted(text.split()[0])} may be two numbers or one"
        raise AmbiguousInputError(question, "separator", ["comma", "none"])
    fits = {mark: fit for mark in _TRIED if mark in text and (fit := _fit(lines, mark))}
    best = max(fits, key=fits.__getitem__, default=None)
    # One column, whose commas are decimal marks.
    return best or "\t"


def are_wrapped(lines: list[str]) -> bool:
    """A spreadsheet that did not split the lines saves each as one quoted cell."""
    filled = [line.strip() for line in lines if line.strip()]
    is_whole = all(re.fullmatch(r'"([^"]|"")*"', line) for line in filled)
    return is_whole and len(filled) > 1 and re.search(r"\d:\d\d.*[,;\t]", filled[-1]) is not None


def unused_separator(layout: Layout, name: str) -> tuple[str, ...]:
    """A note if a table of one column looks as if it should have more."""
    cells = [row[0] for row in layout.body]
    for mark in _SUGGESTED if len(layout.names) == 1 and cells else ():
        if all(mark in cell and re.search(r"[^-+\d., ]", cell) for cell in cells):
            return (
                f"Read {name} as one column, although its lines hold {mark!r}. If that divides "
                f"them, set the reading option separator to {_NAMES.get(mark, mark)!r}",
            )
    return ()


def _fit(lines: list[str], separator: str) -> tuple[bool, int] | None:
    rows = [split_line(line, separator) for line in lines]
    body = body_of(rows)
    width = usual_width(body)
    if width < 2 or 2 * sum(len(row) > 1 for row in body) < len(body):
        return None
    worded = [row for row in rows if any(cell and not is_value(cell) for cell in row)]
    # Commas and spaces also occur inside values, so they need a header that they divide too.
    least = {" ": max(width - 1, 2), ",": 2}.get(separator, 1)
    # R quotes the name of each row, and has none in the header for them.
    has_row_names = width == 2 and all(re.match(r'"[^"]*"[ ,]', x) for x in lines[1:])
    is_one_number = re.fullmatch(r"-?\d{1,3}(,\d{3})*[.,]\d+", ",".join(body[0]))
    needs_header = width == 2 or is_one_number or not all(map(is_value, filter(None, body[0])))
    if worded and needs_header and not has_row_names and all(len(row) < least for row in worded):
        return None
    return separator != " ", sum(map(_is_whole_value, body[0]))


def _is_whole_value(cell: str) -> bool:
    return is_value(cell) and not re.search('[\t;|"]', cell)
