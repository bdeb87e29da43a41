"""Locks by which a home's processes share its work. Each dies with its holder."""

from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


def lock(path: Path) -> BaseFileLock:
    return FileLock(path, mode=0o600, thread_local=False)


def take(wanted: BaseFileLock) -> bool:
    try:
        # Long enough to outlast a process that is only asking whether it is held.
        wanted.acquire(timeout=0.02, poll_interval=0.02)
    except Timeout:
        return False
    return True


def is_held(asked: BaseFileLock) -> bool:
    if take(asked):
        asked.release()
        return False
    return True
