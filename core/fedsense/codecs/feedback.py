"""Error feedback: what one update could not carry is owed, and goes with the next."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.wire.layout import FRACTION_BITS, WEIGHTS
from fedsense.wire.model import Floats
from fedsense.wire.update import Update


class Encoder:
    """With `momentum`, a weight that keeps moving one way gathers speed until it is sent, and then
    starts from rest: the momentum correction and masking of Deep Gradient Compression.
    """

    def __init__(
        self,
        quantise: Callable[[Floats], Update],
        *,
        feeds_back: bool = True,
        momentum: float = 0.0,
    ) -> None:
        self._quantise, self._feeds_back, self._momentum = quantise, feeds_back, momentum
        self._owed: NDArray[Any] | float = 0.0
        self._velocity: NDArray[np.float32] | float = 0.0

    def encode(self, change: Floats) -> Update:
        velocity = change[WEIGHTS]
        if self._momentum:
            velocity = velocity + self._momentum * self._velocity
        owed = velocity + self._owed
        update = self._quantise(change | {WEIGHTS: owed})
        values, exponent = update.sections[WEIGHTS]
        if self._momentum:
            self._velocity = velocity * (values == 0)
        if self._feeds_back:
            owed -= values * np.float32(2.0 ** (exponent - FRACTION_BITS[WEIGHTS]))
            self._owed = owed
        return update
