"""Refuses updates whose first layer does not look trained on real readings.

Training adds up a few patterns of the inputs. Noise has no pattern and a stuck sensor has one,
which shows in the layer's spectrum. A planted trigger lies where real inputs do not vary.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.sketches import fold, secret_signs
from fedsense.rules.v1.class_split import is_split
from fedsense.rules.v1.figures import BIAS_SKEW, CONCENTRATION, SELF_SIMILARITY, approximate
from fedsense.rules.v1.thresholds import Limit, judge_by_own_limit
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.layout import Layer
from fedsense.wire.records import Record

# Rows are added up, with random signs, until this many are left.
_ROWS, _WHITENED_ROWS = 64, 32
_VALUES_AT_ONCE = 1 << 21
# Both keep the figures smooth where directions are empty, or all equal.
_RIDGE, _FLATTEST = 1e-4, 1.0
# One pattern alone gives 2.1 or more. Someone with a single class honestly comes to about that too,
# but only where the usual update has few patterns as well.
_FEW_PATTERNS, _FEWEST_PATTERNS = 39 * ONE // 20, 21 * ONE // 10
_FEWEST_WHERE_SPLIT = 43 * ONE // 20
_DIRECTED = 2 * ONE // 5


class PlausibilityCheck(Record):
    name: ClassVar[str] = "plausibility"
    needs_reference: ClassVar[bool] = False

    noisy: Limit = Limit(spreads=2, least_percent=35)
    repetitive: Limit = Limit(spreads=3, least_percent=6)
    whitened: Limit = Limit(spreads=3, least_percent=135)
    widest_percent: PositiveInt = 150

    def measure(self, context: RoundContext) -> Figures:
        # Imported here so that judging and public audits do without torch.
        from fedsense.rules.v1.whitening import whitening_of

        figures = np.zeros((2, len(context.updates)))
        if layer := context.first_layer():
            whitening = context.reference and whitening_of(context.reference)
            signs = secret_signs(layer.rows, context.weights, context.private_state)[:, None]
            signed = (it[layer.span].reshape(layer.rows, -1) * signs for it in context.weights)
            changes = (_fewer_rows(matrix, layer, _ROWS) for matrix in signed)
            at_once = _VALUES_AT_ONCE // (_ROWS * layer.columns) + 1
            for first in range(0, len(context.updates), at_once):
                batch, places = list(islice(changes, at_once)), slice(first, first + at_once)
                figures[0, places] = [_concentration(change) for change in batch]
                if whitening:
                    fewer = [_fewer_rows(change, layer, _WHITENED_ROWS) for change in batch]
                    figures[1, places] = whitening.log_gains(np.array(fewer, np.float32))
        return {CONCENTRATION: figures[0], "whitened": figures[1]}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        concentrations = approximate(updates, CONCENTRATION)
        gains = approximate(updates, "whitened")
        noisy = self.noisy.excesses([-concentration for concentration in concentrations])
        fewest = _FEWEST_PATTERNS
        if is_split(updates):
            fewest = _FEWEST_WHERE_SPLIT
            noisy = [
                0 if _has_direction(update) else it
                for update, it in zip(updates, noisy, strict=True)
            ]
        allowed = min(max(median(concentrations) + ONE, _FEW_PATTERNS), fewest)
        repetitive = self.repetitive.excesses([max(it, allowed) for it in concentrations])
        excesses = list(map(max, noisy, repetitive, self.whitened.excesses(gains)))
        return judge_by_own_limit(
            updates, excesses, method_state, Reason.IMPLAUSIBLE, self.widest_percent
        )


def _fewer_rows(matrix: NDArray[Any], layer: Layer, rows: int) -> NDArray[np.int64]:
    return fold(matrix.ravel(), rows * layer.columns).reshape(-1, layer.columns)


def _has_direction(update: MeasuredUpdate) -> bool:
    """A class whose readings lie about the mean leaves little pattern either. Unlike noise, such
    an update is like its author's earlier ones, or if it is the first, favours that class."""
    figures = update.measurement.exact
    return (figures[SELF_SIMILARITY] or figures[BIAS_SKEW]) > _DIRECTED


def _concentration(change: NDArray[np.int64]) -> float:
    """The logarithm of how unevenly the change's energy is spread over its singular values."""
    wide = (change if len(change) < change.shape[1] else change.T).astype(np.float64)
    gram = wide @ wide.T
    gram *= len(gram) / max(np.trace(gram), 1)
    _, log_volume = np.linalg.slogdet(gram + _RIDGE * np.eye(len(gram)))
    return float(np.log(_FLATTEST - log_volume / len(gram)))
