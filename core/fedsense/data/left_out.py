"""Rows that are left out for their time: stray dates, and spans that the owner names."""

from datetime import UTC, datetime, timedelta

import numpy as np

from fedsense.data.examples import Indices, Mask
from fedsense.spec.spans import parse_span


def in_spans(spans: tuple[str, ...], times: Indices, clock: Indices) -> Mask:
    """An end with a zone is compared with `times`, and one without with the local `clock`."""
    found = np.zeros(len(times), dtype=np.bool_)
    for span in spans:
        start, stop = parse_span(span)
        inside = np.ones(len(times), dtype=np.bool_)
        if start:
            inside &= (times if start.tzinfo else clock) >= _microseconds(start)
        if stop:
            inside &= (times if stop.tzinfo else clock) < _microseconds(stop)
        found |= inside
    return found


def _microseconds(moment: datetime) -> int:
    origin = datetime(1970, 1, 1, tzinfo=UTC if moment.tzinfo else None)
    return (moment - origin) // timedelta(microseconds=1)
