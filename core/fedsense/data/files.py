"""The bytes of a data file."""

import gzip
from pathlib import Path

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS


def unpack(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            content = stream.read(LIMITS.data_bytes + 1)
    except (OSError, EOFError) as error:
        raise BadInputError(f"cannot read {path}: {error}") from None
    LIMITS.enforce("data_bytes", len(content), str(path))
    return content
