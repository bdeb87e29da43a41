"""The coordinate-wise median and trimmed mean. Each update counts once, whatever its weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.aggregation import SHARE_BITS, Sum, Term
from fedsense.rules.aggregation.columns import by_columns
from fedsense.wire.update import Section

_BLOCK_VALUES = 1 << 19


@dataclass(frozen=True)
class MiddleMean:
    """Drops this share from each end, always leaving one or two. At 50 it is the median."""

    trim_percent: int
    linear: ClassVar[bool] = False
    by_rows: ClassVar[bool] = False

    def sum(self, terms: Sequence[Term]) -> Sum:
        trim = min(len(terms) * self.trim_percent // 100, (len(terms) - 1) // 2)
        return Sum(
            {
                name: _middle_mean([term.update.sections[name] for term in terms], trim)
                for name in terms[0].weights
            }
        )


def _middle_mean(sections: Sequence[Section], trim: int) -> NDArray[np.int64]:
    exponents = np.array([[section.exponent] for section in sections], np.int32)
    kept = len(sections) - 2 * trim

    def average(span: slice) -> NDArray[np.int64]:
        block = np.stack([section.values[span] for section in sections], dtype=np.int32)
        block <<= exponents
        # NumPy sorts short contiguous rows with vector instructions, faster than it partitions.
        columns = np.ascontiguousarray(block.T)
        columns.sort()
        # Dividing before the shift keeps a sum of 5,000 updates within 64 bits.
        whole, rest = np.divmod(columns[:, trim : trim + kept].sum(axis=1, dtype=np.int64), kept)
        return np.asarray((whole << SHARE_BITS) + (rest << SHARE_BITS) // kept)

    return by_columns(len(sections[0].values), max(_BLOCK_VALUES // len(sections), 1), average)
