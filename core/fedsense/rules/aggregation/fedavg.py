"""FedAvg as an exact weighted sum, the same in any order and on any machine."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.aggregation import Sum, Term
from fedsense.rules.blocks import stacked_blocks


class FedAvg:
    linear: ClassVar[bool] = True

    def sum(self, terms: Sequence[Term]) -> Sum:
        return Sum({name: _weighted_sum(terms, name) for name in terms[0].weights})


def _weighted_sum(terms: Sequence[Term], section: str) -> NDArray[np.int64]:
    rows = [term.update.sections[section].values for term in terms]
    weights = np.array([term.weights[section] for term in terms], np.float64)
    total = np.empty(len(rows[0]), np.int64)
    for span, block in stacked_blocks(rows):
        total[span] = weights @ block
    return total
