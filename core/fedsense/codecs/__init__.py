"""Codecs: how a change to the model is rounded to an update, and how that travels.

Whatever travels, it is read back as 16-bit integers, and those are what its author signs for. So
the filter, the sum, the audit and the contract need not know the codec.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np

from fedsense.codecs.feedback import Encoder
from fedsense.spec.family import Family
from fedsense.wire.layout import BACKBONE, Sizes, sent
from fedsense.wire.model import Floats
from fedsense.wire.tensors import Tensors, expect_shapes, pack_tensors, unpack_tensors
from fedsense.wire.update import SALT_BYTES, Section, Update

FORMAT = "fedsense-update/1"


class Codec(Protocol):
    """Unless its own class sets `compresses = False`, it is taken to drop some of an update."""

    def quantise(self, change: Floats) -> Update:
        """The nearest update that this codec can carry."""
        ...

    def encoder(self) -> Encoder:
        """For one participant's changes, round after round."""
        ...

    def shapes(self, sizes: Sizes) -> dict[str, tuple[type, int]]:
        """The type and length of each array that travels. They fix the size of an upload."""
        ...

    def to_tensors(self, update: Update) -> Tensors: ...

    def from_tensors(self, tensors: Tensors, sizes: Sizes, salt: bytes) -> Update: ...


CODECS = Family[Codec](
    "codec",
    {
        "int16": "fedsense.codecs.int16:Int16",
        "int8": "fedsense.codecs.int8:Int8",
        "topk": "fedsense.codecs.topk:TopK",
        "sketch": "fedsense.codecs.sketch:Sketch",
    },
)


def pack_update(codec: Codec, update: Update) -> bytes:
    salt = np.frombuffer(update.salt, np.uint8)
    sections = {name: it for name, it in update.sections.items() if name not in BACKBONE.values()}
    tensors = codec.to_tensors(replace(update, sections=sections))
    return pack_tensors(tensors | {"salt": salt}, FORMAT)


def unpack_update(codec: Codec, content: bytes, sizes: Sizes) -> Update:
    tensors = unpack_tensors(content, FORMAT)
    expect_shapes(tensors, _shapes(codec, sizes))
    update = codec.from_tensors(tensors, sent(sizes), tensors["salt"].tobytes())
    still = {
        name: Section(np.zeros(sizes[name], np.int16), 0) for name in sizes.keys() - sent(sizes)
    }
    return replace(update, sections={**update.sections, **dict(sorted(still.items()))})


def packed_size(codec: Codec, sizes: Sizes) -> int:
    blank: Tensors = {
        name: np.zeros(length, dtype) for name, (dtype, length) in _shapes(codec, sizes).items()
    }
    return len(pack_tensors(blank, FORMAT))


def _shapes(codec: Codec, sizes: Sizes) -> dict[str, tuple[type, int]]:
    return codec.shapes(sent(sizes)) | {"salt": (np.uint8, SALT_BYTES)}
