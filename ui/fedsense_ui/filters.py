"""How amounts, addresses and times are written on a page."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from jinja2.filters import do_filesizeformat
from markupsafe import Markup

from fedsense.wire.amounts import format_amount

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60))


def number(value: float | None) -> str:
    """A count in full, and any other number to four figures."""
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def short(name: str) -> str:
    return name if len(name) <= 16 else f"{name[:8]}\N{HORIZONTAL ELLIPSIS}{name[-4:]}"


def when(moment: float | datetime) -> Markup:
    if not isinstance(moment, datetime):
        moment = datetime.fromtimestamp(moment, UTC)
    return Markup('<time datetime="{}">{}</time>').format(
        moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M %Z}".strip()
    )


def duration(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= each[1]), ("s", 1))
    return f"{round(seconds / size, 1):g}\N{NO-BREAK SPACE}{unit}"


def sentence(message: object) -> str:
    """An error's message, which is written to follow "Error:", as a sentence of its own."""
    text = str(message)
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


FILTERS: dict[str, Callable[..., Any]] = {
    "amount": format_amount,
    "duration": duration,
    "number": number,
    "sentence": sentence,
    "short": short,
    "size": do_filesizeformat,
    "when": when,
}
