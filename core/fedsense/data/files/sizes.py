"""How much a file may unpack to, in bytes, cells and memory. A small file may not claim much."""

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS

# Readings with times shrink by 50 at the very most; a run of one byte shrinks by 1,000.
_BOMB_RATIO = 250
BYTES_PER_CELL = 4
# What the readers need for themselves, with the smallest file.
_LEAST_MEMORY = 200_000_000


def check_size(unpacked: int, packed: int, name: str) -> None:
    LIMITS.enforce("data_bytes", unpacked, f"{name}, unpacked,")
    if unpacked > max(LIMITS.data_bytes // 32, packed * _BOMB_RATIO):
        raise BadInputError(
            f"{name}, unpacked, is over {_BOMB_RATIO} times its size, which readings never do. "
            f"Such a file may fill only 1/32 of the limit on data bytes, {LIMITS.data_bytes:,} "
            "(FEDSENSE_MAX_DATA_BYTES)"
        )


def check_cells(rows: int, columns: int, packed: int, name: str) -> None:
    """An empty cell takes memory too, although it may take no room in the file."""
    LIMITS.enforce("columns", columns, name)
    subject = f"{name}, with {rows:,} rows of {columns:,} cells"
    check_size(BYTES_PER_CELL * rows * columns, packed, subject)


def memory_allowed(packed: int) -> int:
    """For reading a workbook, Parquet or JSON of this size."""
    return _LEAST_MEMORY + min(LIMITS.data_bytes // 4 + _BOMB_RATIO * packed, 4 * LIMITS.data_bytes)


def past_memory(subject: str, allowed: int) -> BadInputError:
    return BadInputError(
        f"{subject} needs over {allowed // 10**6:,} MB of memory, the most that the limit on data "
        "bytes allows a file of its size (FEDSENSE_MAX_DATA_BYTES)"
    )
