"""Where a round's updates point, beside the model's path and their authors' last updates.

As in FoolsGold, they are compared as sketches. The private state holds integers alone, since an
audit repeats it bit for bit.
"""

from collections.abc import Mapping
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.checks import personal_key
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.sketches import UNIT_BITS, WIDTH, fold, secret_signs, sketch_all
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.tensors import Tensors

Vector = NDArray[np.float64]

# The sketches of the last few models, newest first.
_PATH = "path"
# For each person, the direction of its last update in 16 bits, and a `_Note` on that update.
_LAST, _NOTE = "last", "note"
_LAST_BITS = 14


class _Note(NamedTuple):
    rounds_ago: int
    norm: int
    # The millionths of it that the model took.
    share: int = 0


class Cosines(NamedTuple):
    """Each has a figure for every update."""

    # With the model's recent course, times its `_pace`, plus the `_response` to its latest move.
    forward: Vector
    # With the plane of that course and the last step, which anyone can send without data.
    public: Vector
    # Of what lies outside that plane, with the same part of its author's last update.
    steadiness: Vector
    # With the nearest update of a steadier author.
    nearest: Vector
    has_last: NDArray[np.int64]


def sketches(context: RoundContext) -> Vector:
    """A row for each update, of length 1."""
    return np.asarray(sketch_all(context.weights, _signs(context)) / 2**UNIT_BITS)


def pairs(context: RoundContext) -> Vector:
    """The cosine of each update with each other one, and -1 with itself."""
    rows = context.once(sketches)
    # The products are exact, so every machine finds the same cosines.
    cosines: Vector = rows @ rows.T
    lengths = np.sqrt(cosines.diagonal().clip(min=1e-9))
    cosines /= np.outer(lengths, lengths)
    np.fill_diagonal(cosines, -1)
    return cosines


def measure_cosines(context: RoundContext, memory_rounds: int, chance: float) -> Cosines:
    """Adds the round to the private state, and drops what is over `memory_rounds` old."""
    state, moves = context.private_state, _moves(context, memory_rounds)
    _grow_older(state, len(moves) - 1)
    course = _unit(moves.sum(axis=0))
    pace = _pace(moves, course)
    step = _unit(next((move for move in moves if move.any()), moves[0]))
    plane = np.stack([step, _unit(course - step * (course @ step))])

    figures = []
    for name, sketch, norm in zip(
        context.names, context.once(sketches), context.norms, strict=True
    ):
        last_key, note_key = personal_key(_LAST, name), personal_key(_NOTE, name)
        along = sketch @ course
        # A settled model drifts, and always a little away from someone honest.
        forward, steadiness = pace * (along - np.clip(along, -chance, 0)), 0.0
        if has_last := note_key in state:
            note, last = _Note(*state[note_key].tolist()), _unit(state[last_key] * 1.0)
            move = moves[note.rounds_ago]
            response = _response(sketch * norm, last * note.norm, move, note.share / ONE)
            # A model that has stood still gives no new evidence.
            forward = forward + response if move.any() else 0.0
            steadiness = float(_outside(sketch, plane) @ _outside(last, plane))
        figures.append((forward, np.linalg.norm(plane @ sketch), steadiness, has_last))
        state[last_key] = (sketch * 2**_LAST_BITS).astype(np.int16)
        state[note_key] = np.array(_Note(0, norm), np.int64)

    forwards, public, steady, known = np.array(figures).T
    # Rounded, so that processors agree on who is steadier.
    ranks = steady.round(3)
    nearest = np.where(ranks > ranks[:, None], context.once(pairs), 0).max(axis=1)
    return Cosines(forwards, public, steady, nearest * known, known.astype(np.int64))


def note_shares(state: Tensors, shares: Mapping[str, int]) -> None:
    for name, share in shares.items():
        if (key := personal_key(_NOTE, name)) in state:
            state[key] = np.array(_Note(*state[key].tolist())._replace(share=share), np.int64)


def _response(update: Vector, last: Vector, move: Vector, share: float) -> float:
    """How far an update has changed against the others' part in the model's move.

    Training pulls back towards one's own data, so this is positive however unusual the data is.
    It is negative for one who reverses its updates.
    """
    return float(_unit(last - update) @ _unit(move - share * last))


def _pace(moves: Vector, course: Vector) -> float:
    """The model's last step along its course, as a share of the mean step.

    A model that slows down has gone too far for some honest people, who then point back.
    """
    mean = moves[-1] @ course / max(len(moves) - 1, 1)
    return float(np.clip(moves[1] @ course / mean, 0, 1)) if mean > 0 else 0.0


def _signs(context: RoundContext) -> NDArray[np.int32]:
    return secret_signs(context.base.sizes[WEIGHTS], context.weights, context.private_state)


def _moves(context: RoundContext, memory_rounds: int) -> Vector:
    """Row n is the model's move over the last n rounds."""
    state = context.private_state
    position = fold(context.base.sections[WEIGHTS] * _signs(context), WIDTH).astype(np.int32)
    state[_PATH] = np.stack([position, *state.get(_PATH, ())][: memory_rounds + 1])
    # Sketches of the model may wrap around, and their differences still come out right.
    return np.asarray(position - state[_PATH], np.float64)


def _grow_older(state: Tensors, most_rounds: int) -> None:
    for key in [key for key in state if key.startswith(personal_key(_NOTE, ""))]:
        note = _Note(*state.pop(key).tolist())
        if note.rounds_ago < most_rounds:
            state[key] = np.array(note._replace(rounds_ago=note.rounds_ago + 1), np.int64)
        else:
            del state[key.replace(_NOTE, _LAST, 1)]


def _outside(vector: Vector, plane: Vector) -> Vector:
    return _unit(vector - (plane @ vector) @ plane)


def _unit(vector: Vector) -> Vector:
    """What rounding alone leaves of a vector becomes zeros."""
    length = sqrt(vector @ vector)
    return vector / (length if length > 1e-9 else inf)
