"""Directions, for which a full turn changes nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedsense.data.examples import Floats


def shortest(change: Any, turn: float) -> Any:
    """The same change of direction, by the shorter way round. It is an array or a tensor."""
    return change - turn * (change / turn).round()


def circular_mean(angles: Floats, turn: float, mean: Callable[[Floats], Floats]) -> Floats:
    """From 0 up to a turn. Directions that cancel out have no mean."""
    radians = angles * (2 * np.pi / turn)
    east, north = mean(np.sin(radians)), mean(np.cos(radians))
    # Rounded, so that north is 0 on every processor, and never just under a turn.
    share = (np.arctan2(east, north) / (2 * np.pi)).round(12) % 1
    share[share > 1 - 1e-7] = 0
    return np.where(np.hypot(east, north) > 1e-6, share * turn, np.nan)
