"""Images in the IDX format of MNIST, with their labels in the file beside them."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.data.files.unpacking import unpack
from fedsense.data.loading import Request
from fedsense.errors import BadInputError
from fedsense.wire.records import Record

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@dataclass(frozen=True, eq=False)
class Images:
    pixels: NDArray[Any]
    labels: NDArray[np.str_]

    def split(self, test_share: float) -> tuple[Self, Self]:
        cut = len(self.labels) - round(len(self.labels) * test_share)
        return (
            type(self)(self.pixels[:cut], self.labels[:cut]),
            type(self)(self.pixels[cut:], self.labels[cut:]),
        )

    def examples(self, *, with_targets: bool) -> Examples:
        count, height, width = self.pixels.shape
        return Examples(
            readings=self.pixels.reshape(-1, width).astype(np.float32),
            starts=np.arange(count, dtype=np.int64) * height,
            window=height,
            targets=self.labels,
        )


class IdxReader(Record):
    def read(self, request: Request) -> Images:
        path = request.path
        pixels = _array(path, dimensions=3)
        beside = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
        if beside == path or not beside.exists():
            if request.with_targets:
                raise BadInputError(
                    f"{path} has no labels beside it: their file has the same name, with "
                    "'labels' for 'images' and 'idx1' for 'idx3'"
                )
            return Images(pixels, np.full(len(pixels), ""))
        labels = _array(beside, dimensions=1)
        if len(labels) != len(pixels):
            raise BadInputError(
                f"{path} has {len(pixels):,} images, but {beside.name} has {len(labels):,} labels"
            )
        return Images(pixels, labels.astype(np.int64).astype(np.str_))


def _array(path: Path, dimensions: int) -> NDArray[Any]:
    content = unpack(path).read()
    start = 4 + 4 * dimensions
    if len(content) < start or content[:4] not in [bytes([0, 0, t, dimensions]) for t in _TYPES]:
        raise BadInputError(f"{path} is not an IDX file of {dimensions}-dimensional data")
    shape = np.frombuffer(content, ">u4", dimensions, offset=4).tolist()
    kind = np.dtype(_TYPES[content[2]])
    if 0 in shape or len(content) - start != math.prod(shape) * kind.itemsize:
        raise BadInputError(f"{path} is empty or cut short: its header promises {shape} values")
    values = np.frombuffer(content, kind, offset=start).reshape(shape)
    if kind.kind == "f" and not np.isfinite(values).all():
        raise BadInputError(f"{path} holds values that are not finite numbers")
    return values
