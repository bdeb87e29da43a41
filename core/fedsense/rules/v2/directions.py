"""Where a round's updates point, beside the model's path and their authors' earlier updates.

These are FoolsGold's histories, kept as secret sketches. Every step is exact, or a single IEEE 754
operation, since an audit repeats the private state bit for bit.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.checks import personal_key
from fedsense.rules.context import RoundContext
from fedsense.rules.sketches import (
    UNIT_BITS,
    WIDTH,
    direction,
    fold,
    millionths,
    secret_signs,
    sketch_all,
)
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.tensors import Tensors

Vector = NDArray[np.float64]

_POSITION, _STEP, _TREND, _HISTORY = "position", "step", "trend", "history"
# A history is an average of directions, stored in 16 bits.
_HISTORY_SHIFT = UNIT_BITS - 14


class Cosines(NamedTuple):
    """In millionths, with a figure for each update."""

    # With the model's recent steps.
    trend: NDArray[np.int64]
    # With the plane of that trend and the last step, which anyone can send without data.
    public: NDArray[np.int64]
    # Of what lies outside that plane, with the same part of its author's earlier updates.
    history: NDArray[np.int64]
    has_history: NDArray[np.int64]


def sketches(context: RoundContext) -> Vector:
    return sketch_all(context.weights, _signs(context))


def measure_cosines(context: RoundContext, memory_percent: int, reversal: int) -> Cosines:
    """Adds the round to the private state. A history ignores a cosine below `-reversal`, so that
    whoever turns round goes on looking reversed."""
    state, updates = context.private_state, context.once(sketches)
    step, trend = _follow_model(context, memory_percent)
    across = direction(_without(trend, step))
    figures, histories = [], _faded_histories(state, memory_percent)
    for name, update in zip(context.names, updates, strict=True):
        own, key = direction(_without(_without(update, step), across)), personal_key(_HISTORY, name)
        history = histories.get(key, np.zeros(len(own), np.int32))
        products = [update @ trend, update @ step, update @ across, own @ direction(history)]
        ahead, along, aside, alike = millionths(np.array(products)).tolist()
        figures.append((ahead, int(np.sqrt(along**2 + aside**2)), alike, history.any()))
        if alike >= -reversal:
            added = (own.astype(np.int32) >> _HISTORY_SHIFT) * (100 - memory_percent)
            histories[key] = history + _hundredth(added)
    state |= {key: history.astype(np.int16) for key, history in histories.items() if history.any()}
    return Cosines(*np.array(figures, np.int64).T)


def _signs(context: RoundContext) -> NDArray[np.int32]:
    return secret_signs(context.base.sizes[WEIGHTS], context.weights, context.private_state)


def _follow_model(context: RoundContext, memory_percent: int) -> tuple[Vector, Vector]:
    """The directions of the model's last step, and of its steps with the older ones faded."""
    state = context.private_state
    # Sketches of the model may wrap around, and their differences still come out right.
    position = fold(context.base.sections[WEIGHTS] * _signs(context), WIDTH).astype(np.int32)
    step = (position - state.get(_POSITION, position)).astype(np.int64)
    if step.any() or _STEP not in state:
        state[_STEP] = step
        state[_TREND] = _hundredth(state.get(_TREND, 0 * step) * memory_percent) + step
    state[_POSITION] = position
    return direction(state[_STEP]), direction(state[_TREND])


def _faded_histories(state: Tensors, memory_percent: int) -> dict[str, NDArray[np.int32]]:
    """Takes them out of the state. That of someone who stays away fades to nothing."""
    keys = [key for key in state if key.startswith(personal_key(_HISTORY, ""))]
    return {key: _hundredth(state.pop(key).astype(np.int32) * memory_percent) for key in keys}


def _hundredth(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.sign(values) * (np.abs(values) // 100))


def _without(vector: Vector, unit: Vector) -> Vector:
    return np.asarray(np.trunc(vector - unit * ((vector @ unit) / 4.0**UNIT_BITS)))
