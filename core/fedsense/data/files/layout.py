"""Where a table starts, below whatever titles, export details and units stand above it."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import compress, count, pairwise, zip_longest

from fedsense.data.files.cells import is_time, is_value, names_a_time
from fedsense.data.files.metadata import Facts, Stated, units_in, zone_in
from fedsense.data.files.numbers import is_blank
from fedsense.data.names import may_be_in, split_unit
from fedsense.data.units import dimension

Rows = list[list[str]]
SAMPLE_ROWS = 400

_UNIT = re.compile(
    r"[(\[].*[)\]]|[^\s(\[]{0,3} ?[°%³²µμ].*|\w{1,4}/\w{1,3}\^?\d?|deg.*"
    r"|[kmg]?(wh?|va|v|a|pa|m|g|s)|[cfk-]"
    r"|hpa|m?bar|pp[mb]|lux|db|mph|units?|ts|rn|avg|smp|tot|utc|yr|mo|dy|hr|mn",
    re.IGNORECASE,
)
# Alone under the name of a time column, these describe it. Anything else there is a caption.
_ABOUT_TIMES = re.compile(r"(?i:yy|hh|utc|gmt|local|time|zeit)|^[A-Z]{3,4}$|^\w+/\w+$|^[(\[]")
# A Campbell logger says how it made each value from the samples of the interval that just ended.
_TOTAL, _SUMMARIES = "Tot", ("Tot", "Avg", "Min", "Max", "Std", "WVc", "ETsz")
_PROCESSING = (*_SUMMARIES, "Smp", "TMn", "TMx", "SMM", "")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    # The rows up to the first reading, and the header's place among them.
    above: Rows
    header: int | None
    # Some rows of readings, and the columns in which they have numbers or times.
    body: Rows
    valued: list[int]

    @property
    def start(self) -> int:
        return len(self.above)

    @property
    def times(self) -> list[str]:
        """A cell from each column that looks like dates or times."""
        cells = map(self.usual_cell, self.valued)
        return [cell for cell in cells if is_time(cell)]

    def usual_cell(self, column: int) -> str:
        """A value of the middle length, which no caption among the readings decides."""
        cells = sorted(
            (r[column] for r in self.body if r[column:] and is_value(r[column])), key=len
        )
        return cells[(len(cells) - 1) // 2] if cells else ""

    def stated(self) -> Stated:
        others = [row for at, row in enumerate(self.above) if at != self.header and any(row)]
        # Details of a site may be a row of keys over a row of values.
        facts: Facts = {
            (n,): cell for rows in pairwise(others) for n, cell in zip(*rows, strict=False)
        }
        processing = next(filter(_is_processing, others), [])
        made = dict(zip(self.names, processing, strict=False))
        return Stated(
            zone_in(facts),
            self._units_above() | units_in(facts, (), self.names, None),
            amounts=frozenset(name for name in made if made[name] == _TOTAL),
            ends=frozenset(name for name in made if made[name] in _SUMMARIES),
            preamble="\n".join(",".join(row).rstrip(",") for row in others),
        )

    def _units_above(self) -> dict[str, str]:
        """A row of units, or headings such as "Power (kW)" that each reach up to the next."""
        headings = self.above[self.header - 1] if self.header else []
        if any(headings[:1]) and not (len(headings) == len(self.names) and _are_units(headings)):
            return {}
        found, spanning = {}, None
        for name, heading in zip_longest(self.names[1:], headings[1:], fillvalue=""):
            spanning = split_unit(heading)[1] if heading else spanning
            unit = heading if dimension(heading) else spanning
            if unit and may_be_in(name, unit):
                found[name] = unit
        return found


def find_layout(rows: Rows, header_row: int | None) -> Layout:
    """`rows` are the first ones of a file, with their cells stripped."""
    body = body_of(rows)
    width = usual_width(body)
    # Captions and headers among the readings say nothing about what a column holds.
    readings = [row for row in body if any(map(is_value, row))]
    readings = readings if 2 * len(readings) >= len(body) else body
    valued = [column for column in range(width) if _holds_values(readings, column)]
    if header_row is None and rows[1:] and rows[0][:1] == ["TOA5"]:
        header_row = 2
    header = _find_header(rows, valued, width) if header_row is None else header_row - 1
    if header is None or header >= len(rows):
        are_readings = (
            _values(row, valued) and not (_words(row, valued) and _is_detail(row, valued))
            for row in rows
        )
        start = next(compress(count(), are_readings), 0)
        return Layout(unique_names([""] * width), rows[:start], None, body, valued)

    start = header + 1
    while start < len(rows) and _is_subheading(rows[start], valued):
        start += 1
    names = _with_first_halves(names_in(rows[header:start], width), rows[:header][-1:])
    # Cells beyond the last name may mean that the others have shifted, unless they are empty.
    if not any(any(row[len(names) :]) for row in body):
        names += [""] * (width - len(names))
    return Layout(unique_names(names), rows[:start], header, body, valued)


def _with_first_halves(names: list[str], above: Rows) -> list[str]:
    """Names that repeat may begin in the row above, as "Hi" and "Low" do over "Temp"."""
    for halves in above if len({*names}) < len(names) else ():
        if 2 * sum(map(bool, halves)) > len(names) and not halves[0] and not _are_units(halves):
            whole = [f"{h} {n}".strip() for h, n in zip_longest(halves, names, fillvalue="")]
            # One device's number over every column tells none of them apart.
            return whole if len({*whole}) > len({*names}) else names
    return names


def names_in(heading: Rows, width: int) -> list[str]:
    """From a header and the rows under it, of which one may give units."""
    header, *below = heading
    # Before a space, the mark of a comment is a cell of its own.
    lead = 1 if header[:1] == ["#"] and len(header) == width + 1 else 0
    names = [name.lstrip("# ") or name for name in header[lead:]]
    below = [row for row in below if not is_caption(row) and not _is_processing(row)]
    units = next(filter(_are_units, below), below[0] if below else [])
    for column, unit in enumerate(units[lead * (units[:1] == ["#"]) :][: len(names)]):
        if names[column] and not is_blank(unit):
            names[column] += f" ({unit.strip('()[]# ')})"
    return names


def is_caption(row: list[str]) -> bool:
    """Of the rows under a header, one that says nothing about its columns."""
    is_lone = bool(row) and not any(row[1:])
    return is_lone and not _UNIT.fullmatch(row[0]) and not _ABOUT_TIMES.search(row[0])


def _is_processing(row: list[str]) -> bool:
    return len(row) > 2 and not row[0] and any(row) and all(cell in _PROCESSING for cell in row)


def _are_units(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells) > 0


def trimmed(row: list[str]) -> list[str]:
    return row[: max((at + 1 for at, cell in enumerate(row) if cell), default=0)]


def body_of(rows: Rows) -> Rows:
    """Rows that are very likely readings: the later half, without empty rows and comments."""
    filled = [row for row in rows if any(row)]
    filled = [row for row in filled if row[0][:1] != "#" or is_blank(row[0])] or filled
    return filled[len(filled) // 2 :]


def usual_width(rows: Rows) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0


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


def _is_detail(row: list[str], valued: list[int]) -> bool:
    """A title, or a key and its values, above readings that may have no header at all."""
    row, width = trimmed(row), valued[-1] + 1
    if len(row) > 1 and names_a_time(row[0]):
        return False
    is_list = abs(len(row) - width) > 1 and "".join(row[1:2]).isdigit()
    # Columns may be numbered, from 1 or from 0.
    return 3 * len(row) <= width or (is_list and not "".join(row[2:4]).isdigit())


def _find_header(rows: Rows, valued: list[int], width: int) -> int | None:
    """The row with the most names; of equals, the last one above any readings."""
    if not valued:
        return max(range(len(rows)), key=lambda at: sum(map(bool, rows[at])), default=None)
    scores: dict[int, tuple[int, int, bool, int]] = {}
    readings = seen = 0
    # A spreadsheet pads the readings to the width of any summary or title above them.
    filled = min(width, max(len(trimmed(row)) for row in body_of(rows)))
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
            and not _is_detail(row, valued)
            and all(row != rows[earlier] for earlier in scores)
        ):
            names = len(set(row[:filled]) - {""}) - sum(map(bool, row[width:]))
            units = _are_units(row)
            is_title = width > 1 and not any(row[1:])
            scores[at] = (names + words - 2 * units - is_title, -seen, not units, at)
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None:
        return None
    # A header that gained columns further down is still the first one.
    earlier = (
        at
        for at in scores
        if at < best
        and len({*rows[at]} & {*rows[best]} - {""}) > 1
        and rows[at][0] == rows[best][0]
        and any(_values(row, valued[:1]) for row in rows[at + 1 : best])
    )
    return next(earlier, best)


def unique_names(names: list[str]) -> list[str]:
    """A repeated name gets a number in brackets, so that asking for it plainly is a question.

    One that polars would take for a pattern, or that is kept for our own use, gets a quote mark.
    """
    counts = Counter(names)
    unique: dict[str, None] = {}
    for column, name in enumerate(names, 1):
        chosen = f"{name} [#{column}]" if name and counts[name] > 1 else name or f"column {column}"
        while chosen in unique or chosen.startswith(("__", "^")) or chosen == "*":
            chosen = f"'{chosen}"
        unique[chosen] = None
    return [*unique]
