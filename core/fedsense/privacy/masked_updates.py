"""A masked update on its way: from a member, through its group's sum, to a contribution."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fedsense.errors import BadInputError, NoUpdateError
from fedsense.privacy.masking import (
    Masked,
    MaskGroup,
    largest_value,
    shares_bytes,
)
from fedsense.round.contribution import Contribution
from fedsense.rules.aggregation import Term
from fedsense.rules.verdicts import Member, Reason
from fedsense.upload_buffer import UploadBuffer
from fedsense.wire.encryption import SEAL_BYTES, SealingKey, seal, update_purpose
from fedsense.wire.layout import Sizes, sent
from fedsense.wire.tensors import Tensors, expect_shapes, pack_tensors, unpack_tensors
from fedsense.wire.update import MAX_EXPONENT, Section, Update

FORMAT = "fedsense-masked/1"

_LOW_BITS = 15


@dataclass(frozen=True, eq=False)
class GroupSum(Contribution):
    """The filter sees the members' mean, rounded to 16 bits. The model takes their exact sum."""

    # Its high and low bits, which add up to it.
    halves: Sequence[Update]

    def terms(self, weights: Mapping[str, int]) -> list[Term]:
        assert isinstance(self.update, Update)
        each = {
            name: (weights[name] >> section.exponent) // len(self.members)
            for name, section in self.update.sections.items()
        }
        high, low = self.halves
        return [Term(high, {name: it << _LOW_BITS for name, it in each.items()}), Term(low, each)]


class Envelope:
    """The form of a task's masked uploads. All have room for the shares of its largest group."""

    def __init__(self, sizes: Sizes, group_size: int) -> None:
        self._sizes = sizes
        self._length = sum(sent(sizes).values())
        self._room = shares_bytes(2 * group_size - 1)

    @cached_property
    def size(self) -> int:
        return len(self._pack(Masked(np.zeros(self._length, np.uint32), b""))) + SEAL_BYTES

    def seal(self, masked: Masked, task_key: str, group: MaskGroup, author: str) -> bytes:
        return seal(self._pack(masked), task_key, update_purpose(group.task, group.round, author))

    def open(
        self, sealed: bytes, key: SealingKey, task: int, round_number: int, author: str
    ) -> Masked | None:
        purpose = update_purpose(task, round_number, author)
        shapes = {"values": (np.uint32, self._length), "shares": (np.uint8, self._room)}
        try:
            tensors = unpack_tensors(key.open(sealed, purpose), FORMAT)
            expect_shapes(tensors, shapes)
        except BadInputError:
            return None
        return Masked(tensors["values"], tensors["shares"].tobytes())

    def contribution(
        self, members: Sequence[Member], total: NDArray[np.int32], size: int, buffer: UploadBuffer
    ) -> Contribution:
        """`total` is the members' sum, and `size` that of their group."""
        if max(int(total.max()), -int(total.min())) > len(members) * largest_value(size):
            return Contribution(members, Reason.OUT_OF_RANGE)
        parts = dict(self._sections(total))
        mean = {name: _mean(part, len(members)) for name, part in parts.items()}
        high = {name: _section(part >> _LOW_BITS, _LOW_BITS) for name, part in parts.items()}
        low = {name: _section(part & (1 << _LOW_BITS) - 1, 0) for name, part in parts.items()}
        update, *halves = (buffer.hold(Update(sections)) for sections in (mean, high, low))
        return GroupSum(members, update, halves)

    def _sections(self, flat: NDArray[np.int32]) -> Iterator[tuple[str, NDArray[np.int32]]]:
        start, travelling = 0, sent(self._sizes)
        for name, size in sorted(self._sizes.items()):
            yield name, flat[start : start + size] if name in travelling else np.zeros(size, "i4")
            start += travelling.get(name, 0)

    def _pack(self, masked: Masked) -> bytes:
        shares = np.frombuffer(masked.shares.ljust(self._room, b"\0"), np.uint8)
        tensors: Tensors = {"values": masked.values, "shares": shares}
        return pack_tensors(tensors, FORMAT)


def in_units(update: Update) -> NDArray[np.int64]:
    """What is masked: the sections that travel, in order of name, in the model's fixed point."""
    sizes = {name: len(section.values) for name, section in update.sections.items()}
    sections = [update.sections[name] for name in sorted(sent(sizes))]
    if any(exponent > MAX_EXPONENT for _, exponent in sections):
        raise NoUpdateError("the update holds impossible numbers")
    return np.concatenate([values.astype(np.int64) << exponent for values, exponent in sections])


def _mean(total: NDArray[np.int32], count: int) -> Section:
    """Towards zero, which cannot take a small variance below zero."""
    size = np.abs(total) // count
    exponent = max(int(size.max()).bit_length() - 15, 0)
    return _section(np.sign(total) * (size >> exponent), exponent)


def _section(values: NDArray[np.int32], exponent: int) -> Section:
    return Section(values.astype(np.int16), exponent)
