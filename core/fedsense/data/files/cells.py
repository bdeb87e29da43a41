"""What a cell looks like, which is all that finding a table's structure needs to know."""

import re

from fedsense.data.names import words

# These patterns mean the same to Python and to polars.
NUMBER_OR_TIME = (
    r"^(?:[-+\u2212($€£. ]{0,3}\d|(?:[A-Z][a-z]{2,8},? ){1,2}\d{1,2},? \d{4}|[A-Z][a-z]{2}, \d)"
)
CLOCK = r"^\d\d?:\d\d"
# The first word of a row that sums up others.
SUMMARY = (
    r"(?i)^(grand |sub-? ?|daily |day |monthly )?"
    r"(totals?|sum|summe|gesamt|totale?|totaal|average|avg|mean|m(in|ax)(imum)?)\b"
)
DATE = re.compile(
    r"(?<![\d.])(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d{4}|\d\d)"
    r"|\d\d?[- ][A-Za-z]{3,9}[-, ]+\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})(?!\d)"
)

_NUMBER_OR_TIME = re.compile(NUMBER_OR_TIME)
# Seconds, or their thousandths and so on, since 1970.
_EPOCH = re.compile(r"[12]\d{9}(\d{3}){0,3}(\.\d+)?")
_TIME_WORD = re.compile(
    r"\w*(time|date|stamp|datum|zeit|epoch)(utc|local)?|ts?|dt|utc|start|from|unix|day|hour|tijd"
    r"|fecha|hora|heure|ora|tid"
)


def is_value(cell: str) -> bool:
    return _NUMBER_OR_TIME.match(cell) is not None


def has_date(cell: str) -> bool:
    return DATE.search(cell[:100]) is not None


def is_time(cell: str) -> bool:
    return bool(re.match(CLOCK, cell) or _EPOCH.fullmatch(cell)) or has_date(cell)


def names_a_time(name: str) -> bool:
    return any(_TIME_WORD.fullmatch(word) for word in words(name[:200]))
