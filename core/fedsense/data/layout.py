"""Where a table starts, below whatever titles, export details and units stand above it."""

import re
from collections import Counter
from dataclasses import dataclass

from fedsense.data.numbers import is_blank

Rows = list[list[str]]
SAMPLE_ROWS = 400

_NUMBER_OR_TIME = re.compile(
    r"[-+\u2212($€£. ]{0,3}\d|(?:[A-Z][a-z]{2,8},? ){1,2}\d{1,2},? \d{4}|[A-Z][a-z]{2}, \d"
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%³²µμ].*|\w{1,4}/\w{1,3}\^?\d?|deg.*|[kmg]?(wh?|va|v|a|pa|m|g|s)|[cfk-]"
    r"|hpa|m?bar|pp[mb]|lux|db|mph|units?|ts|rn|avg|smp|tot|utc|yr|mo|dy|hr|mn",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    # The first row of readings, counting from 0.
    start: int


def find_layout(rows: Rows, header_row: int | None) -> Layout:
    """`rows` are the first ones of a file, with their cells stripped."""
    body = body_of(rows)
    width = usual_width(body)
    valued = [column for column in range(width) if _holds_values(body, column)]
    header = _find_header(rows, valued, width) if header_row is None else header_row - 1
    if header is None or header >= len(rows):
        start = next((at for at, row in enumerate(rows) if _values(row, valued)), 0)
        return Layout(unique_names([""] * width), start)

    names = [name.lstrip("# ") or name for name in rows[header]]
    # Cells beyond the last name would mean that the others have shifted, unless they are empty.
    if not any(any(row[len(names) :]) for row in body):
        names += [""] * (width - len(names))
    start = header + 1
    while start < len(rows) and _is_subheading(rows[start], valued):
        if start == header + 1:
            for column, unit in enumerate(rows[start][: len(names)]):
                if names[column] and not is_blank(unit):
                    names[column] += f" ({unit.strip('()[]# ')})"
        start += 1
    return Layout(unique_names(names), start)


def body_of(rows: Rows) -> Rows:
    """Rows that are very likely readings: the later half of those that are not empty."""
    filled = [row for row in rows if any(row)]
    return filled[len(filled) // 2 :]


def usual_width(rows: Rows) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


def is_value(cell: str) -> bool:
    return _NUMBER_OR_TIME.match(cell) is not None


def _holds_values(body: Rows, column: int) -> bool:
    cells = [row[column] for row in body if column < len(row) and not is_blank(row[column])]
    return 2 * sum(map(is_value, cells)) >= len(cells) > 0


def _values(row: list[str], valued: list[int]) -> int:
    return sum(is_value(row[column]) for column in valued if column < len(row))


def _words(row: list[str], valued: list[int]) -> int:
    """How many different words stand where the readings have numbers or times."""
    cells = {row[column] for column in valued if column < len(row)}
    return sum(not is_value(cell) and not is_blank(cell) for cell in cells)


def _is_subheading(row: list[str], valued: list[int]) -> bool:
    return not _values(row, valued) and (_words(row, valued) > 0 or row.count("-") > 1)


def _find_header(rows: Rows, valued: list[int], width: int) -> int | None:
    """The row with the most names; of equals, the last one above any readings."""
    if not valued:
        return max(range(len(rows)), key=lambda at: sum(map(bool, rows[at])), default=None)
    scores: dict[int, tuple[int, int, bool, int]] = {}
    readings = seen = 0
    for at, row in enumerate(rows):
        words = _words(row, valued)
        readings = readings + 1 if _values(row, valued) and not words and len(row) >= width else 0
        seen += bool(readings)
        if readings == 3:
            break
        # Only the later names may be numbers or times, as where each interval has a column.
        if (
            words
            and not _values(row, valued[:1])
            and all(row != rows[earlier] for earlier in scores)
        ):
            cells = [cell for cell in row if cell]
            names = len(set(row[:width]) - {""}) - sum(map(bool, row[width:]))
            units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)
            scores[at] = (names + words - 2 * units, -seen, not units, at)
    return max(scores, key=scores.__getitem__, default=None)


def unique_names(names: list[str]) -> list[str]:
    """A repeated name gets a number in brackets, so that asking for it plainly is a question.

    One that polars would take for a pattern, or that is kept for our own use, gets a quote mark.
    """
    counts = Counter(names)
    unique: list[str] = []
    for column, name in enumerate(names, 1):
        chosen = f"{name} [#{column}]" if name and counts[name] > 1 else name or f"column {column}"
        while chosen in unique or chosen.startswith(("__", "^")) or chosen == "*":
            chosen = f"'{chosen}"
        unique.append(chosen)
    return unique
