"""A running total that really falls, as a meter does that runs backwards while a home exports."""

from itertools import pairwise

import numpy as np

from fedsense.data.examples import Floats, Indices, Mask
from fedsense.data.quantities.counters import MIDNIGHT, SLIGHT, Rises, passes

# In large changes: a jump to zero or from it, and one between any two totals.
_JUMP, _FAR = 10, 100


def runs_backwards(values: Floats) -> bool:
    """Whether it falls as it rises, a little at a time. Noise and resets fall once or twice."""
    changes = np.diff(values)
    if np.count_nonzero(changes < 0) < 3:
        return False
    sizes = np.abs(changes)
    is_move = sizes > SLIGHT * np.median(sizes[sizes > 0])
    is_fall = ((changes < 0) & (sizes <= _JUMP * _large(sizes)))[is_move]
    is_slight = (sizes < SLIGHT * np.abs(values[:-1]))[is_move]
    goes_on = is_fall[2:] & is_fall[1:-1] & (is_fall[:-2] | is_slight[2:] & is_slight[1:-1])
    return bool(goes_on.sum() >= max(3, is_fall.sum() / 5))


def net_rises(values: Floats, clock: Indices | None) -> Rises:
    """Each change counts with its sign, unless it is a jump."""
    kept = _without_glitches(values, _jumps(values, clock))
    values, clock = values[kept], None if clock is None else clock[kept]
    restart = _daily_restart(values, clock)
    resets = passes(clock, restart, 0, len(values))
    unknown = _jumps(values, clock) & ~resets
    amounts = np.where(resets, values[1:], np.where(unknown, 0, np.diff(values)))
    return Rises(kept, amounts, resets, np.zeros_like(resets), unknown, restart)


def _jumps(values: Floats, clock: Indices | None) -> Mask:
    sizes = np.abs(np.diff(values))
    if clock is not None:
        gaps = np.maximum(np.diff(clock), 1)
        sizes = sizes / np.maximum(gaps / np.median(gaps), 1)
    large = _large(sizes)
    touches_zero = np.minimum(np.abs(values[:-1]), np.abs(values[1:])) <= large
    return np.asarray(sizes > np.where(touches_zero, _JUMP, _FAR) * large)


def _without_glitches(values: Floats, jumps: Mask) -> Indices:
    """Leaves out what lies between a jump and the next, if that brings the total back."""
    is_kept, at = np.ones(len(values), np.bool_), np.flatnonzero(jumps)
    for first, last in pairwise(at):
        away, back = (abs(values[end] - values[first]) for end in (first + 1, last + 1))
        if is_kept[first] and back < SLIGHT * away:
            is_kept[first + 1 : last + 1] = False
    return np.flatnonzero(is_kept)


def _daily_restart(values: Floats, clock: Indices | None) -> int | None:
    """Midnight, if the total is mostly much nearer to zero after it than before."""
    for at in MIDNIGHT:
        due = passes(clock, at, 0, len(values))
        if due.any() and np.mean(np.abs(values[1:][due]) <= np.abs(values[:-1][due]) / 2) >= 0.6:
            return at
    return None


def _large(sizes: Floats) -> float:
    """Low enough that frequent dips do not count as usual."""
    return float(np.quantile(sizes[sizes > 0], 0.8)) if sizes.any() else np.inf
