"""Telling that a home's disk is full, and that it has room again."""

import errno
import shutil
from pathlib import Path

from fedsense.files import write_private

# Enough for a round's records, beside whatever it keeps of the model.
_LEAST_ROOM = 1 << 18


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def looks_full(folder: Path) -> bool:
    """It writes nothing, and so cannot notice a quota."""
    return shutil.disk_usage(folder).free < _LEAST_ROOM


def has_room(folder: Path, size: int) -> bool:
    """By writing, since a quota does not show in the free space."""
    probe = folder / "room"
    try:
        write_private(probe, bytes(_LEAST_ROOM + size))
    except OSError:
        return False
    probe.unlink()
    return True


def no_room(folder: Path) -> str:
    return f"the disk that holds {folder} is full. It goes on when there is room"
