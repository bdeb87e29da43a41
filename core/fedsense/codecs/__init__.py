"""Codecs: how a change to the model is rounded to an update, and how that travels."""

from typing import Protocol

import numpy as np

from fedsense.spec.family import Family
from fedsense.wire.layout import Sizes
from fedsense.wire.model import Floats
from fedsense.wire.tensors import Tensors, expect_shapes, pack_tensors, unpack_tensors
from fedsense.wire.update import SALT_BYTES, Update

FORMAT = "fedsense-update/1"


class Codec(Protocol):
    def quantise(self, change: Floats) -> Update:
        """The nearest update that this codec can carry."""
        ...

    def shapes(self, sizes: Sizes) -> dict[str, tuple[type, int]]:
        """The type and length of each array that travels. They fix the size of an upload."""
        ...

    def to_tensors(self, update: Update) -> Tensors: ...

    def from_tensors(self, tensors: Tensors, sizes: Sizes, salt: bytes) -> Update: ...


CODECS = Family[Codec]("codec", {"int16": "fedsense.codecs.int16:Int16"})


def pack_update(codec: Codec, update: Update) -> bytes:
    salt = np.frombuffer(update.salt, np.uint8)
    return pack_tensors(codec.to_tensors(update) | {"salt": salt}, FORMAT)


def unpack_update(codec: Codec, content: bytes, sizes: Sizes) -> Update:
    tensors = unpack_tensors(content, FORMAT)
    expect_shapes(tensors, _shapes(codec, sizes))
    return codec.from_tensors(tensors, sizes, tensors["salt"].tobytes())


def packed_size(codec: Codec, sizes: Sizes) -> int:
    blank: Tensors = {
        name: np.zeros(length, dtype) for name, (dtype, length) in _shapes(codec, sizes).items()
    }
    return len(pack_tensors(blank, FORMAT))


def _shapes(codec: Codec, sizes: Sizes) -> dict[str, tuple[type, int]]:
    return codec.shapes(sizes) | {"salt": (np.uint8, SALT_BYTES)}
