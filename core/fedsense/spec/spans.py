"""Spans of time as people write them: "2025-03-03/2025-03-05", "2025-03-03" or "/2024"."""

import re
from datetime import datetime, timedelta

_END = re.compile(
    r"(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d)(\.\d{1,6})?)?)?"
    r"(Z|[-+]\d\d:\d\d)?)?)?)?"
)
_LENGTHS = ("days", "hours", "minutes", "seconds", "microseconds")


def parse_span(text: str) -> tuple[datetime | None, datetime | None]:
    """The first moment in the span, and the first one after it. None is an open end.

    Both ends count in full, so a span that ends with a date takes in that whole day.
    """
    ends = [end.strip() for end in re.split(r"/|\.\.| to ", text)]
    try:
        if len(ends) > 2 or not any(ends):
            raise ValueError(text)
        start = _period(ends[0])[0] if ends[0] else None
        stop = _period(ends[-1])[1] if ends[-1] else None
        is_backwards = bool(start and stop and stop <= start)
    except (ValueError, OverflowError, TypeError):  # the last if only one end has a zone
        raise ValueError(
            f"{text!r} is not a span of time such as '2025-03-03', '2025-03-03/2025-03-09' or "
            "'2025-03-03T08:00/2025-03-03T17:30'"
        ) from None
    if is_backwards:
        raise ValueError(f"{text!r} ends before it starts")
    return start, stop


def _period(text: str) -> tuple[datetime, datetime]:
    if not (match := _END.fullmatch(text)):
        raise ValueError(text)
    *fields, fraction, zone = match.groups("")
    given = sum(map(bool, (*fields, fraction)))
    year, month, day = (field or "01" for field in fields[:3])
    clock = ":".join(field or "00" for field in fields[3:])
    start = datetime.fromisoformat(f"{year}-{month}-{day}T{clock}{fraction}{zone}")
    if given > 2:
        return start, start + timedelta(**{_LENGTHS[given - 3]: 1})
    return start, (start + timedelta(days=31 if given == 2 else 366)).replace(day=1)
