"""A program in a process group of its own, which cannot outlive the process that started it."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from fedsense.errors import FedsenseError
from fedsense.files import private_folder
from fedsense_ops.services.service import Command

GRACE_SECONDS = 5
_START_SECONDS = 120
_POLL_SECONDS = 0.03

# A guard leads each group. Its input closes when its parent dies, even by `kill -9`, and it then
# ends the group. While it lives, the group's number cannot pass to another program.
_GUARD = f'trap "" TERM; read _; kill -TERM 0; sleep {GRACE_SECONDS}; kill -KILL 0'


class Process:
    def __init__(self, name: str, command: Command, home: Path) -> None:
        self.name = name
        self._log = log_path(home, name)
        self._guard = subprocess.Popen(
            _guard_arguments(home),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.group = self._guard.pid
        try:
            with open_log(home, name) as log:
                self._log_start = log.tell()
                self._program = subprocess.Popen(
                    command.arguments,
                    env=command.environ(home),
                    cwd=private_folder(home / "run"),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self.group,
                    umask=0o077,
                )
        except BaseException:
            self._end_group()
            raise
        self.pid = self._program.pid

    def wait(self) -> int:
        return self._program.wait()

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        """Return once the program serves. Raise, with the end of its log, if it never does."""
        if not eventually(lambda: self._program.poll() is not None or is_ready(), _START_SECONDS):
            raise FedsenseError(self.explain(f"did not answer within {_START_SECONDS} s"))
        if self._program.returncode is not None:
            raise FedsenseError(self.explain(f"ended with status {self._program.returncode}"))

    def explain(self, what: str) -> str:
        """Say what happened, with the end of what the program wrote."""
        with self._log.open(errors="replace") as log:
            log.seek(self._log_start)
            tail = log.read().strip().splitlines()[-8:]
        return "\n  ".join([f"{self.name} {what}. From {self._log}:", *tail])

    def kill(self) -> None:
        self._program.kill()

    def stop(self) -> None:
        """End the program and all that it started: by asking, then by force."""
        self._program.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._program.wait(GRACE_SECONDS)
        self._end_group()
        self._program.wait()

    def _end_group(self) -> None:
        if self._guard.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.group, signal.SIGKILL)
            self._guard.communicate()
            eventually(lambda: _is_empty(self.group), GRACE_SECONDS)


def end_abandoned(group: int, home: Path) -> None:
    """End a group that a dead supervisor left, without waiting for its guard to do so."""
    if runs(group, _guard_arguments(home)):
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
        eventually(lambda: _is_empty(group), GRACE_SECONDS)


def runs(pid: int, arguments: Sequence[str]) -> bool:
    """Whether `pid` is still the program whose arguments end so, and not a later one."""
    try:
        return psutil.Process(pid).cmdline()[-len(arguments) :] == list(arguments)
    except psutil.Error:
        return False


def eventually(condition: Callable[[], bool], seconds: float) -> bool:
    """Poll until `condition` holds, and say whether it did in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def log_path(home: Path, name: str) -> Path:
    return private_folder(home / "logs") / f"{name}.log"


def open_log(home: Path, name: str) -> IO[bytes]:
    path = log_path(home, name)
    path.touch(0o600)
    return path.open("ab")


def _is_empty(group: int) -> bool:
    """Whether the group's processes have all let go of their ports and files."""
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and (
                process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
            ):
                return False
    return True


def _guard_arguments(home: Path) -> list[str]:
    return ["/bin/sh", "-c", _GUARD, "fedsense-guard", str(home)]
