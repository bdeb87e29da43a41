"""Every coordinate as a 16-bit integer, with one exponent for each section."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fedsense.codecs.feedback import Encoder
from fedsense.wire.layout import BUFFERS, FRACTION_BITS, Sizes
from fedsense.wire.model import Floats
from fedsense.wire.records import Record
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import MAX_EXPONENT, Section, Update

_LARGEST = 2**15 - 1


class Int16(Record):
    title: ClassVar[str] = "Whole updates"
    summary: ClassVar[str] = "Two bytes for each weight. The filter sees the most."
    compresses: ClassVar[bool] = False

    def encoder(self) -> Encoder:
        return Encoder(self.quantise)

    def quantise(self, change: Floats) -> Update:
        return Update({name: nearest_section(values, name) for name, values in change.items()})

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


def nearest_section(change: NDArray[np.float32], name: str) -> Section:
    """Uses the smallest exponent that fits. Past the largest, values saturate and never wrap."""
    peak_units = max(float(change.max()), -float(change.min())) * 2.0 ** FRACTION_BITS[name]
    exponent = fitting_exponent(peak_units, _LARGEST)
    # Rounding towards zero cannot take a small variance below zero.
    rounding = np.trunc if name == BUFFERS else np.rint
    values = change * np.float32(2.0 ** (FRACTION_BITS[name] - exponent))
    if exponent == MAX_EXPONENT:
        values.clip(-_LARGEST, _LARGEST, out=values)
    return Section(rounding(values, out=values).astype(np.int16), exponent)


def fitting_exponent(units: float, largest: int) -> int:
    return min(math.ceil(math.log2(max(units / largest, 1))), MAX_EXPONENT)
