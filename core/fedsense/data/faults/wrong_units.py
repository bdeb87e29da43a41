"""Readings in another unit, throughout or for a part of the time.

The readings are cut wherever their level leaps. Each part then gets the unit that leaves the fewest
levels and leaps unexplained.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fedsense.data.examples import Indices
from fedsense.data.faults.expected import Change, Expected
from fedsense.data.faults.profiles import related_units
from fedsense.data.faults.signal import DAY, Signal

_MOST_CUTS = 40
_FEWEST_STEPS = 6
# Night or a calm may be all that a shorter part holds.
_FEWEST_LOW_DAYS = 2
# From one day to the next but one, for a quantity that is not steady.
_LEVEL_LEAP = 30
# An unexplained level or leap costs 1. Supposing another unit costs less, so one is enough.
_UNIT_COST, _RETURN_COST, _NEARNESS = 0.7, 0.05, 0.01
_RULED_OUT = 10


@dataclass(frozen=True)
class Guess:
    """That the file is in `unit`, or else that its numbers are `times` too large."""

    correction: Change
    unit: str | None = None
    times: float = 1.0


@dataclass(frozen=True)
class OddPart:
    steps: slice
    # The likeliest first. Empty where no unit explains the level.
    guesses: tuple[Guess, ...]


def odd_parts(
    signal: Signal, expected: Expected, read_as: tuple[str | None, Change], *, may_be_still: bool
) -> list[OddPart]:
    """`read_as` is the unit that the file was taken to be in, and what was done to its numbers."""
    if not (usual := expected.reference) or len(signal) < _FEWEST_STEPS:
        return []
    edges = [0, *_cuts(signal, expected), len(signal)]
    steps = [slice(a, b) for a, b in pairwise(edges) if b - a >= _FEWEST_STEPS]
    parts = [signal[each] for each in steps]

    def distance(part: Signal, change: Change) -> float:
        is_low = not expected.profile.is_steady and change(part.level) < expected.level
        # A generator that stands still draws a little, so its readings change their sign.
        is_standby = part.usual[1] < 0 < usual.median
        is_excused = may_be_still or is_standby or part.days < _FEWEST_LOW_DAYS
        if is_low and change == Change() and is_excused:
            return 0.0
        return expected.distance(part, change)

    as_read = [distance(part, Change()) for part in parts]
    if max(as_read, default=0) <= 1 and (len(parts) < 2 or not expected.profile.is_steady):
        return []
    guesses = [Guess(Change()), *_guesses(expected, *read_as)]
    distances = np.array([[distance(part, each.correction) for each in guesses] for part in parts])
    found: list[OddPart] = []
    for at, chosen in enumerate(_cheapest(parts, guesses, distances, expected)):
        fitting: tuple[Guess, ...] = ()
        if chosen:
            others = [n for n in np.argsort(distances[at]) if n not in (0, chosen)]
            alike = [n for n in others if distances[at, n] < min(distances[at, chosen] + 0.3, 1)]
            fitting = tuple(guesses[n] for n in (chosen, *alike) if n == chosen or guesses[n].unit)
        elif as_read[at] <= 1 or _is_quiet(parts[at], expected):
            continue
        # A step at a change may be a mean of both units, so what lies between parts is odd too.
        start = steps[at - 1].stop if at else 0
        stop = steps[at + 1].start if at + 1 < len(steps) else len(signal)
        found.append(OddPart(slice(start, stop), fitting))
    return found


def _is_quiet(part: Signal, expected: Expected) -> bool:
    return not expected.profile.is_steady and part.level < expected.level


def _guesses(expected: Expected, unit: str | None, applied: Change) -> list[Guess]:
    unit, guesses = unit or expected.unit, []
    for other, (factor, shift) in related_units(expected.profile, unit).items() if unit else ():
        guesses.append(Guess(Change(factor, applied(shift) - factor * applied.shift), other))
    for times in expected.profile.factors:
        if not any(np.isclose(each.correction.factor * times, 1) for each in guesses):
            guesses.append(Guess(Change(1 / times, applied.shift * (1 - 1 / times)), times=times))
    return guesses


def _cheapest(
    parts: list[Signal], guesses: list[Guess], distances: np.ndarray, expected: Expected
) -> list[int]:
    """A guess for each part, by Viterbi's algorithm. The first guess is that nothing is wrong."""
    costs = (distances > 1) + _NEARNESS * np.minimum(distances, 2)
    costs[:, 1:] += _RULED_OUT * (distances[:, 1:] > 1)
    if not expected.profile.is_steady:
        # A sound part between two odd ones is not to be swept up with them.
        costs += distances > distances[:, :1] + 0.5
    # Dividing brings any temperature near zero, so that is for levels that no air has.
    is_bare = [each.times != 1 for each in guesses]
    is_possible = [expected.is_possible_temperature(part, Change()) for part in parts]
    costs += _RULED_OUT * np.outer(is_possible, is_bare)
    # A unit that devices use is likelier than a bare factor.
    entering = np.array([0, *(_UNIT_COST + _NEARNESS * (not each.unit) for each in guesses[1:])])
    switching = (entering + _RETURN_COST) * (1 - np.eye(len(guesses)))
    totals, choices = entering + costs[0], []
    for (before, after), cost in zip(pairwise(parts), costs[1:], strict=True):
        ways = totals[:, None] + switching + _leap_costs(before, after, guesses, expected)
        choices.append(ways.argmin(axis=0))
        totals = ways.min(axis=0) + cost
    path = [int(totals.argmin())]
    for chosen in reversed(choices):
        path.append(int(chosen[path[-1]]))
    return path[::-1]


def _leap_costs(
    before: Signal, after: Signal, guesses: list[Guess], expected: Expected
) -> np.ndarray | float:
    gap = after.times[after.rows[0]] - before.times[before.rows[-1]]
    if not expected.profile.is_steady or not 0 < gap <= DAY:
        return 0.0
    ends = float(np.median(before.values[-3:])), float(np.median(after.values[:3]))
    last, first = (
        _in_leaps(np.array([each.correction(end) for each in guesses]), expected) for end in ends
    )
    # Only a change to or from the task's unit explains a leap. Any division would make it smaller.
    costs = np.full((len(guesses), len(guesses)), float(abs(last[0] - first[0]) > 1))
    costs[0, 1:] = np.clip(1.5 * np.abs(last[0] - first[1:]) - 0.5, 0, 1)
    costs[1:, 0] = np.clip(1.5 * np.abs(last[1:] - first[0]) - 0.5, 0, 1)
    return costs


def _in_leaps(values: np.ndarray, expected: Expected) -> np.ndarray:
    """A steady quantity on a scale where a sound sensor's neighbouring steps differ by under 1."""
    if expected.to_celsius:
        return np.asarray(values * (expected.to_celsius.factor / expected.profile.leap))
    return np.asarray(np.log(np.maximum(values, 1e-9)) / float(np.log(expected.profile.higher)))


def _cuts(signal: Signal, expected: Expected) -> list[int]:
    if expected.profile.is_steady:
        scaled = _in_leaps(signal.values, expected)
        sizes = np.abs(np.diff(scaled, prepend=scaled[0]))
        # Half, since the step in which a unit changes may split the leap in two.
        places = np.flatnonzero(sizes > 0.5)
        sizes = sizes[places]
    else:
        places, sizes = _level_leaps(signal)
    gaps = np.diff(signal.times[signal.rows])
    long = np.flatnonzero(gaps > 7 * max(DAY, signal.step))
    cuts = [places[np.argsort(-sizes)[:_MOST_CUTS]], long[np.argsort(-gaps[long])[:_MOST_CUTS]] + 1]
    return [int(at) for at in np.unique(np.concatenate(cuts))]


def _level_leaps(signal: Signal) -> tuple[Indices, np.ndarray]:
    """Where one day's level is many times that of the next day but one, and how many times."""
    active = np.flatnonzero(signal.values)
    size = max(min(DAY // signal.step, len(active) // 6), _FEWEST_STEPS)
    logs = np.log(np.abs(signal.values[active]))
    days = logs[: len(logs) // size * size].reshape(-1, size)
    if len(days) < 3:
        return np.empty(0, dtype=np.int64), np.empty(0)
    levels = np.quantile(days[:, :: size // 100 | 1], 0.9, axis=1)
    leaps = np.abs(levels[2:] - levels[:-2])
    found = np.flatnonzero(leaps > np.log(_LEVEL_LEAP))
    found = found[np.argsort(-leaps[found])[:_MOST_CUTS]]
    places = []
    for day in found:
        around = logs[day * size : (day + 3) * size]
        places.append(active[day * size + _change_point(around, levels[day], levels[day + 2])])
    return np.array(places, dtype=np.int64), leaps[found]


def _change_point(logs: np.ndarray, before: float, after: float) -> int:
    """By cumulative sums. Dusk falls as steeply as a unit does, so no one step can tell."""
    # Readings often lie far below their level, and seldom far above it.
    line = min(before, after) + abs(after - before) / 4
    sums = np.cumsum(np.clip(logs[:-1] - line, -1, 1) * np.sign(before - after))
    return int(sums.argmax()) + 1
