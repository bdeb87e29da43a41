"""Every coordinate as a 16-bit integer, with one exponent for each section."""

import math

import numpy as np
from numpy.typing import NDArray

from fedsense.wire.layout import BUFFERS, FRACTION_BITS, Sizes
from fedsense.wire.model import Floats
from fedsense.wire.records import Record
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import MAX_EXPONENT, Section, Update

_LARGEST = 2**15 - 1


class Int16(Record):
    def quantise(self, change: Floats) -> Update:
        return Update({name: _section(values, name) for name, values in change.items()})

    def shapes(self, sizes: Sizes) -> dict[str, tuple[type, int]]:
        values: dict[str, tuple[type, int]] = {name: (np.int16, sizes[name]) for name in sizes}
        return values | {"exponents": (np.uint8, len(sizes))}

    def to_tensors(self, update: Update) -> Tensors:
        sections = dict(sorted(update.sections.items()))
        exponents = np.array([section.exponent for section in sections.values()], np.uint8)
        values: Tensors = {name: section.values for name, section in sections.items()}
        return values | {"exponents": exponents}

    def from_tensors(self, tensors: Tensors, sizes: Sizes, salt: bytes) -> Update:
        exponents = zip(sorted(sizes), tensors["exponents"].tolist(), strict=True)
        return Update({name: Section(tensors[name], power) for name, power in exponents}, salt)


def _section(change: NDArray[np.float32], name: str) -> Section:
    """Uses the smallest exponent that fits. Past the largest, values saturate and never wrap."""
    peak_units = max(float(change.max()), -float(change.min())) * 2.0 ** FRACTION_BITS[name]
    exponent = min(math.ceil(math.log2(max(peak_units / _LARGEST, 1))), MAX_EXPONENT)
    # Rounding towards zero cannot take a small variance below zero.
    rounding = np.trunc if name == BUFFERS else np.rint
    values = rounding(change * np.float32(2.0 ** (FRACTION_BITS[name] - exponent)))
    return Section(values.clip(-_LARGEST, _LARGEST, out=values).astype(np.int16), exponent)
