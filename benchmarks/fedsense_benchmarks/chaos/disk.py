"""A filesystem whose power can be cut: ext4, in an image file of its own."""

import fcntl
import os
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedsense.errors import FedsenseError
from fedsense_ops.services.process import eventually

# The image is sparse, so it takes only the room that is used.
_IMAGE_BYTES = 8 << 30
# As little help as ext4 can give: no data written for a rename's or the journal's sake, and no
# commit on a timer.
_OPTIONS = "loop,data=writeback,noauto_da_alloc,commit=3600,noinit_itable"
# EXT4_IOC_SHUTDOWN with EXT4_GOING_FLAGS_NOLOGFLUSH, from Linux's include/uapi/linux/ext4.h.
_SHUT_DOWN, _WITHOUT_FLUSHING = 0x8004587D, struct.pack("I", 2)
_RELEASE_SECONDS = 30


class CannotMountError(FedsenseError):
    """Mounting takes root, loop devices and mkfs.ext4."""


class Disk:
    def __init__(self, folder: Path) -> None:
        self.path, self._image = folder / "disk", folder / "disk.img"
        self._is_mounted = False

    def format(self) -> None:
        self.path.mkdir()
        with self._image.open("xb") as image:
            image.truncate(_IMAGE_BYTES)
        _run("mkfs.ext4", "-q", "-E", "lazy_itable_init=1,lazy_journal_init=1", self._image)

    def mount(self) -> None:
        _run("mount", "-o", _OPTIONS, self._image, self.path)
        self._is_mounted = True

    def unmount(self) -> None:
        """Programs that were just killed take a moment to let go of their files."""

        def unmounted() -> bool:
            return not subprocess.run(["umount", self.path], capture_output=True).returncode

        if self._is_mounted:
            self._is_mounted = False
            if not eventually(unmounted, _RELEASE_SECONDS):
                _run("umount", "--lazy", self.path)
                raise FedsenseError(f"a program still has files open in {self.path}")

    @contextmanager
    def power_cut(self) -> Iterator[None]:
        """Discards every write that is not on the disk. The block must end all that uses it."""
        root = os.open(self.path, os.O_RDONLY)
        try:
            # Unmounted, the folder is on the machine's own filesystem, which must not be shut down.
            if os.fstat(root).st_dev == self.path.parent.stat().st_dev:
                raise FedsenseError(f"nothing is mounted at {self.path}")
            fcntl.ioctl(root, _SHUT_DOWN, _WITHOUT_FLUSHING)
        finally:
            os.close(root)
        yield
        self.unmount()
        self.mount()


@contextmanager
def new_disk(folder: Path) -> Iterator[Disk]:
    """Mounted in `folder` for the block."""
    disk = Disk(folder)
    disk.format()
    disk.mount()
    try:
        yield disk
    finally:
        disk.unmount()


def _run(*arguments: str | Path) -> None:
    try:
        subprocess.run(arguments, check=True, capture_output=True, text=True)
    except FileNotFoundError:
        raise CannotMountError(f"{arguments[0]} is not on PATH") from None
    except subprocess.CalledProcessError as error:
        raise CannotMountError(error.stderr.strip()) from None
