"""One model file as its difference from another of the same length. Nothing is lost.

The file is read as 32-bit integers. A round changes their low bytes, so with the sign in the lowest
bit, and the bytes of each rank side by side, the high ones are runs of zeros for Zstandard.
"""

import numpy as np
import zstandard
from numpy.typing import NDArray

from fedsense.errors import BadInputError

FORMAT = b"fedsense-delta/1"

_WORD = 4


def make_delta(old: bytes, new: bytes) -> bytes:
    if len(old) != len(new):
        raise BadInputError("files of different lengths have no delta")
    change = _words(new) - _words(old)
    folded = (change << 1) ^ (change >> 31)
    ranks = np.ascontiguousarray(folded.view(np.uint8).reshape(-1, _WORD).T)
    return FORMAT + zstandard.compress(ranks.data, level=1)


def apply_delta(old: bytes, delta: bytes) -> bytes:
    """Whoever calls this checks the result against its CID."""
    if not delta.startswith(FORMAT):
        raise BadInputError(f"not a {FORMAT.decode()} file")
    words = _words(old)
    ranks = np.empty((_WORD, len(words)), np.uint8)
    try:
        # Into a buffer of the known size, whatever size the sender claims.
        reader = zstandard.ZstdDecompressor().stream_reader(delta[len(FORMAT) :])
        if reader.readinto(ranks.data.cast("B")) != ranks.size or reader.read(1):
            raise BadInputError("the delta is for a file of another length")
    except zstandard.ZstdError as error:
        raise BadInputError(f"the delta is damaged: {error}") from None
    folded = np.stack(list(ranks), axis=1).view("<u4")[:, 0]
    new: NDArray[np.int32] = words + ((folded >> 1) ^ -(folded & 1)).view("<i4")
    return new.tobytes()[: len(old)]


def _words(content: bytes) -> NDArray[np.int32]:
    return np.frombuffer(content + bytes(-len(content) % _WORD), "<i4")
