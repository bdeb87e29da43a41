"""The files in <home>/run, through which commands and the supervisor know of each other."""

import fcntl
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from fedsense.files import private_folder, write_private
from fedsense_ops.services.process import Process, runs

SUPERVISOR = "fedsense_ops.services.supervisor"
# Its name in 0.1.0. One that was started before an upgrade must still be found and stopped.
_RELEASED_SUPERVISOR = "fedsense_cli.services.supervisor"


class RunFolder:
    """Nothing here is trusted to be current: a lock dies with its holder, and pids are checked."""

    def __init__(self, home: Path) -> None:
        self._home, self._folder = home, home / "run"
        self.keep = self._folder / "keep"
        """Exists if the services should stay up when no command is using them."""

    def supervisor(self) -> int | None:
        """The pid of the supervisor, if it is alive."""
        pid = self._read("supervisor")
        for module in (SUPERVISOR, _RELEASED_SUPERVISOR):
            if pid and runs(pid, ["-m", module, str(self._home)]):
                return int(pid)
        return None

    def record_supervisor(self, pid: int) -> None:
        self._write("supervisor", pid)

    def processes(self) -> dict[str, dict[str, int]]:
        """The `pid` and `group` of each process, as the supervisor last knew them."""
        return self._read("processes") or {}

    def record_processes(self, processes: Mapping[str, Process]) -> None:
        self._write(
            "processes", {n: {"pid": p.pid, "group": p.group} for n, p in processes.items()}
        )

    @contextmanager
    def lock(self, name: str, *, shared: bool = False) -> Iterator[IO[bytes]]:
        with (private_folder(self._folder) / f"{name}.lock").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            try:
                yield file
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough after a fork

    def _read(self, name: str) -> Any:
        try:
            return json.loads((self._folder / f"{name}.json").read_bytes()).get(name)
        except (FileNotFoundError, ValueError):
            return None

    def _write(self, name: str, value: object) -> None:
        write_private(self._folder / f"{name}.json", json.dumps({"version": 1, name: value}))
