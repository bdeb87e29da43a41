"""Lengths of time as people write them: "90s", "10m", "1h", "14d"."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def _seconds(given: object) -> object:
    if not isinstance(given, str):
        return given
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", given)
    if not match or match[2] not in _UNIT_SECONDS:
        raise ValueError(f'{given!r} is not a length of time such as "90s", "10m", "1h" or "2d"')
    return float(match[1]) * _UNIT_SECONDS[match[2]]


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=3650 * 86400)]
