"""Numbers as people and their programs write them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from fedsense.data.questions import AmbiguousInputError, quoted

# No reading, in a column of any kind; and further words for it among numbers.
ABSENT = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "unavailable")
NO_NUMBER = (
    r"(?i)^([-–—?*./\\ ]*|n[./]?[ade]\.?|[-+]?(nan|inf|infinity|∞)|null|none|nil|\\n|missing"  # noqa: RUF001
    r"|unknown|unavailable|no data|#[a-z/0]+[!?]?)$"
)
_SWITCHES = {"true": "1", "on": "1", "yes": "1", "false": "0", "off": "0", "no": "0"}
_CODES = (-99999, -32768, -9999.9, -9999, -999.99, -999.9, -999, -200, -127, -99.99, -99.9, -99)
_HIGH_CODES = (99999, 65535, 32767, 9999.9, 9999, 999.9)

_WITH_UNIT = r"^(?:[$€£] ?)?(.*?\d\)?) ?([\p{L}°%€$£][\p{L}°%/^]*[23]?)?$"
_NUMBER = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{thousands} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?$"
    for mark, thousands in (".,", ",.")
}


@dataclass(frozen=True)
class Numbers:
    values: pl.Series
    # The unit written in every cell, and the rows whose cells are neither number nor blank.
    unit: str | None = None
    unreadable: pl.Series = field(default_factory=pl.Series)


def is_blank(cell: str) -> bool:
    return re.match(NO_NUMBER, cell) is not None


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """The marks that some cell can only be read with."""
    return frozenset(_proven_marks(pl.Series(list(set(cells)), dtype=pl.String)))


def parse_numbers(
    cells: pl.Series, decimal: str | None, marks: frozenset[str], blanks: list[str], subject: str
) -> Numbers:
    """`decimal` is the owner's word; `marks` are those that the rest of the file suggests."""
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        # Widening a Float32 would part -99.9 from the code -99.9.
        cells = cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64)
        return Numbers(cells.fill_nan(None) if cells.is_nan().any() else cells)
    cells = cells.cast(pl.String)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    text = distinct.str.normalize("NFKC").str.strip_chars()
    written = ~(text.str.contains(NO_NUMBER) | text.is_in(blanks))
    distinct, (text, unit) = distinct.filter(written), _bare(text.filter(written))

    mark = decimal or _decimal_mark(text, marks, subject)
    plain = text.str.replace_all(r"[, ']" if mark == "." else r"[. ']", "").str.replace(",", ".")
    numbers = plain.cast(pl.Float64, strict=False).set(~text.str.contains(_NUMBER[mark]), None)
    values = cells.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64)
    if not numbers.has_nulls():
        return Numbers(values, unit)
    wrong = cells.is_in(distinct.filter(numbers.is_null()).implode())
    return Numbers(values, unit, wrong.arg_true())


def is_placeholder(cells: pl.Series, unreadable: pl.Series) -> bool:
    """One word among many different numbers, such as "MM", stands for no reading."""
    return cells.gather(unreadable).n_unique() == 1 and cells.n_unique() > 12


def missing_codes(values: pl.Series) -> list[float]:
    """The usual codes for "no reading" that stand far apart from a column's other values."""
    found: list[float] = []
    low, high = _extremes(values)
    while low is not None and high is not None and (low in _CODES or high in _HIGH_CODES):
        code = low if low in _CODES else high
        values = values.filter(values != pl.Series([code]).cast(values.dtype))
        low, high = _extremes(values)
        if low is None or high is None:
            return [*found, code]
        if code < 0:
            apart = low > code / 4 or low - code > max(high - low, -code / 2)
        else:
            apart = code - high > max(high - low, code / 2)
        if not apart:
            break
        found.append(code)
    return found


def _extremes(values: pl.Series) -> list[float | None]:
    ends = (values.min(), values.max())
    return [round(end, 3) if isinstance(end, float) else None for end in ends]


def _bare(text: pl.Series) -> tuple[pl.Series, str | None]:
    """With an ordinary minus sign, and without a currency or a unit that all cells share."""
    if text.str.to_lowercase().is_in(list(_SWITCHES)).all():
        return text.str.to_lowercase().replace(_SWITCHES), None
    text = text.str.replace_many(["\u2212", "\u2019", "-$"], ["-", "'", "$-"])
    unit = None
    if text.str.contains(r"^[$€£]|[^\d)]$").any() or text.str.contains(r"\p{L}[23]$").any():
        units = text.str.extract(_WITH_UNIT, 2)
        if units.n_unique() == 1 and text.str.contains(_WITH_UNIT).all():
            text, unit = text.str.extract(_WITH_UNIT, 1), units[0]
    return text.str.replace(r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", "-${1}${2}"), unit


def _proven_marks(text: pl.Series) -> set[str]:
    point, comma = (text.str.contains(_NUMBER[mark]) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def _decimal_mark(text: pl.Series, marks: frozenset[str], subject: str) -> str:
    proven = _proven_marks(text)
    if len(proven) == 1:
        return proven.pop()
    if proven:  # the rarer way's cells are then named as unreadable
        return max(".,", key=lambda mark: text.str.contains(_NUMBER[mark]).sum())
    unsure = text.filter(text.str.contains(r"^[-+]?\d{1,3}[.,]\d{3}$"))
    has_commas = unsure.str.contains(",")
    if unsure.is_empty() or marks == {"."} or not (marks or has_commas.any()):
        return "."
    # 1,360 beside 989 is more likely a thousand than one.
    if marks == {","} and has_commas.all() and not text.str.contains(r"^-?\d{3}$").any():
        return ","
    raise AmbiguousInputError(
        f"{subject}: {quoted(unsure[0])} may hold a decimal mark or a thousands mark",
        "decimal",
        [".", ","],
    )
