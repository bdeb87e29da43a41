"""Named arrays as safetensors files that state their format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fedsense.errors import BadInputError

Tensors = dict[str, NDArray[Any]]

# Where an exported model's file holds its card.
METADATA_KEY = "fedsense"


def pack_tensors(tensors: Mapping[str, NDArray[Any]], file_format: str) -> bytes:
    """The bytes depend on the arrays alone, not on the order of their names."""
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.ascontiguousarray(array) for name, array in tensors.items()}
    return save({**arrays, "format": np.frombuffer(file_format.encode(), np.uint8)})


def unpack_tensors(content: bytes, file_format: str) -> Tensors:
    try:
        tensors: Tensors = load(content)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise BadInputError(f"not a {file_format} file: {error}") from None
    if tensors.pop("format", np.empty(0)).tobytes() != file_format.encode():
        raise BadInputError(f"not a {file_format} file")
    return tensors


def expect_shapes(tensors: Tensors, expected: Mapping[str, tuple[type, int]]) -> None:
    """Refuse anything but flat arrays with exactly the expected names, types and lengths."""
    if tensors.keys() != expected.keys():
        raise BadInputError(f"it holds {sorted(tensors)}, where {sorted(expected)} are expected")
    for name, (dtype, length) in expected.items():
        found = tensors[name]
        if found.dtype != dtype or found.shape != (length,):
            raise BadInputError(
                f"{name} is {found.dtype}{list(found.shape)}, "
                f"where {np.dtype(dtype)}[{length}] is expected"
            )
