"""FedAvg as an exact weighted sum, the same in any order and on any machine."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.aggregation import Sum, Term
from fedsense.rules.aggregation.columns import by_columns

# Rows are long enough to outlast a change of thread, and a block stays in the cache.
_ROWS, _COLUMNS = 10, 32_768


class FedAvg:
    linear: ClassVar[bool] = True
    by_rows: ClassVar[bool] = True

    def sum(self, terms: Sequence[Term]) -> Sum:
        return Sum({name: _weighted_sum(terms, name) for name in terms[0].weights})


class Mean(FedAvg):
    """For published rules that give no weight to row counts."""

    by_rows: ClassVar[bool] = False


def _weighted_sum(terms: Sequence[Term], section: str) -> NDArray[np.int64]:
    rows = [term.update.sections[section].values for term in terms]
    weights = np.array([term.weights[section] for term in terms], np.float64)

    def add_up(span: slice) -> NDArray[np.int64]:
        # Every partial sum is an integer below 2**53, so float64 is exact in any order.
        total = np.zeros(span.stop - span.start)
        block = np.empty((_ROWS, len(total)))
        for first in range(0, len(rows), _ROWS):
            batch = rows[first : first + _ROWS]
            for at, row in enumerate(batch):
                block[at] = row[span]
            total += weights[first : first + _ROWS] @ block[: len(batch)]
        return total.astype(np.int64)

    return by_columns(len(rows[0]), _COLUMNS, add_up)
