"""The dates of a fault, and the reading options that would mend it."""

from typing import Literal

import numpy as np

from fedsense.data.advice import Remedy, Span, remedy
from fedsense.data.examples import Indices, Mask, Provenance
from fedsense.data.faults.signal import DAY, Signal, stretches
from fedsense.data.faults.wrong_units import Guess
from fedsense.spec.data import ReadOptions

_MOST_SPANS, _SPANS_TOLD = 20, 3
_PRECISIONS: dict[Literal["D", "m", "s"], int] = {"D": DAY, "m": 60_000_000, "s": 1_000_000}


def spans_of(signal: Signal, mask: Mask, origin: Provenance | None) -> tuple[Span, ...]:
    if origin is None or (origin.clock is None and origin.lines is None):
        return ()
    if mask.all() or np.count_nonzero(np.diff(mask)) > 2 * _MOST_SPANS:
        return ()
    return tuple(_span(signal.rows[each], origin) for each in stretches(mask))


def when(spans: tuple[Span, ...], mask: Mask) -> str:
    if not spans:
        return "throughout" if mask.all() else f"in {max(mask.mean(), 0.01):.0%} of steps"
    told = " and ".join(each.when for each in spans[:_SPANS_TOLD])
    more = len(spans) - _SPANS_TOLD
    return f"{told}, and in {more} more span{'s' * (more > 1)}" if more > 0 else told


def figure(value: float, digits: int | None = 4) -> str:
    """Never with an exponent. Without `digits`, it has as many as a reading holds."""
    return np.format_float_positional(np.float32(value + 0.0), digits, fractional=False, trim="-")


def leaving_out(signal: Signal, mask: Mask, origin: Provenance | None) -> tuple[Remedy, ...]:
    spans = spans_of(signal, mask, origin)
    if origin is None or not spans or _spans_hold_all(signal, mask, origin):
        return ()
    label = f"Leave out {spans[0].words if len(spans) == 1 else f'these {len(spans)} spans'}"
    return (Remedy(label=label, answers=tuple(each.answer for each in spans)),)


def reading_as(name: str, guess: Guess, supposed_unit: str | None, options: ReadOptions) -> Remedy:
    """`supposed_unit` stands in for the unit of a task that gives none."""
    if guess.unit:
        value = f"{guess.unit} to {supposed_unit}" if supposed_unit else guess.unit
        return remedy(f"Read {name} as {guess.unit}", f"units.{name}", value)
    verb, times = ("Divide", guess.times) if guess.times > 1 else ("Multiply", 1 / guess.times)
    scale = options.scale.get(name, 1.0) / guess.times
    return remedy(f"{verb} {name} by {times:,.0f}", f"scale.{name}", f"{scale:g}")


def and_then(mend: Remedy, leaving_the_rest: Remedy) -> Remedy:
    answers = (*mend.answers, *leaving_the_rest.answers)
    return Remedy(label=f"{mend.label}, and leave out the rest", answers=answers)


def explanation(guesses: tuple[Guess, ...]) -> str:
    if not guesses:
        return "Check the sensor, and which column is which."
    if named := [each.unit for each in guesses if each.unit]:
        return f"It may be in {' or '.join(named)}."
    times, size = guesses[0].times, "large" if guesses[0].times > 1 else "small"
    return f"It may be {max(times, 1 / times):,.0f} times too {size}."


def _spans_hold_all(signal: Signal, mask: Mask, origin: Provenance) -> bool:
    """Groups may share their times, so that a span of one takes the others too."""
    if origin.clock is None:
        return False
    times, is_held = origin.clock[signal.rows], mask.copy()
    for each in stretches(mask):
        is_held |= (times >= times[each].min()) & (times <= times[each].max())
    return bool(is_held.all())


def _span(rows: Indices, origin: Provenance) -> Span:
    if origin.clock is None:
        assert origin.lines is not None
        return Span(start=int(origin.lines[rows].min()), end=int(origin.lines[rows].max()))
    clock = origin.clock[rows]
    ends = np.array([clock.min(), clock.max() + origin.step])
    whole = [unit for unit, size in _PRECISIONS.items() if not (ends % size).any()]
    moments = (ends - [0, 1]).astype("datetime64[us]")
    start, end = np.datetime_as_string(moments, whole[0] if whole else "us").tolist()
    return Span(start=start, end=end)
