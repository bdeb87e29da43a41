"""FedAvg as an exact weighted sum, the same in any order and on any machine."""

from collections.abc import Sequence
from functools import reduce
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.aggregation import Sum, Term
from fedsense.rules.aggregation.columns import by_columns

# Rows are long enough to outlast a change of thread, and a block stays in the cache.
_ROWS, _COLUMNS = 10, 32_768
_VALUES_AT_ONCE = 128 << 20


class FedAvg:
    linear: ClassVar[bool] = True
    by_rows: ClassVar[bool] = True

    def sum(self, terms: Sequence[Term]) -> Sum:
        """A batch at a time, since a large round's updates lie on disk."""
        size = sum(len(section.values) for section in terms[0].update.sections.values())
        count = max(_VALUES_AT_ONCE // size, 1)
        batches = (terms[first : first + count] for first in range(0, len(terms), count))
        sums = (Sum({name: _weighted_sum(of, name) for name in of[0].weights}) for of in batches)
        return reduce(Sum.__add__, sums)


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
