"""Keeps the logs from filling the disk, as logrotate does with `copytruncate`."""

import os
import shutil
from itertools import pairwise
from pathlib import Path

LARGEST_BYTES = 10 << 20
OLDER_FILES = 3


def rotate_logs(folder: Path) -> None:
    """Programs keep their log open for appending, so it is copied and emptied, not renamed."""
    for log in folder.glob("*.log"):
        if log.stat().st_size > LARGEST_BYTES:
            older = [log.with_suffix(f".log.{age}") for age in range(1, OLDER_FILES + 1)]
            for source, target in reversed(list(pairwise(older))):
                if source.exists():
                    source.replace(target)
            try:
                older[0].touch(0o600)
                shutil.copyfile(log, older[0])
            finally:  # On a full disk, room matters more than the copy.
                os.truncate(log, 0)
