"""Numbers in reading options, as people write them: "0..500", "850 -1" and "10-200"."""

import math
import re


def parse_bounds(text: str) -> tuple[float, float]:
    """Either end may be left out."""
    low, dots, high = (part.strip() for part in text.partition(".."))
    try:
        bounds = float(low or -math.inf), float(high or math.inf)
    except ValueError:
        dots = ""
    if not dots or not bounds[0] < bounds[1]:
        raise ValueError(f"{text!r} is not a lowest and a highest value, such as '0..500' or '0..'")
    return bounds


def parse_codes(text: str) -> list[float]:
    try:
        return [float(code) for code in text.split()]
    except ValueError:
        raise ValueError(
            f"{text!r} is not numbers with spaces between, such as '85 -127'"
        ) from None


def parse_lines(text: str) -> tuple[int, int]:
    """The first and the last. Either may be left out, and one number is one line."""
    match = re.fullmatch(r"(\d{0,15})(-?)(\d{0,15})", text.replace(" ", ""))
    if match and (match[1] or match[3]):
        first = int(match[1] or 0)
        last = int(match[3] or (10**15 if match[2] else first))
        if first <= last:
            return first, last
    raise ValueError(f"{text!r} is not a first and a last line, such as '10-200'")
