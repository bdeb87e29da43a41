"""A throwaway home with its services up, and what can be done to its processes and files."""

import gc
import os
import secrets
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from fedsense.errors import FedsenseError
from fedsense_benchmarks.chaos.disk import CannotMountError, Disk, new_disk
from fedsense_cli.output import note
from fedsense_ops.backup import backups
from fedsense_ops.services import control
from fedsense_ops.services.process import eventually
from fedsense_ops.services.run_folder import RunFolder
from fedsense_platform.backend import Backend

_RESTART_SECONDS = 30


class Deployment:
    backend: Backend

    def __init__(self, folder: Path, disk: Disk | None) -> None:
        self.disk, self.folder = disk, disk.path if disk else folder
        self.home, self._backup = self.folder / "home", folder / "backup"
        self._passphrase = secrets.token_hex(16)
        self._running = ExitStack()

    def start(self, changes: control.Changes | None = None) -> None:
        self.backend = Backend(self._running.enter_context(control.running(self.home, changes)))
        self._running.callback(self._close_database)

    def stop(self) -> None:
        self._running.close()

    def process(self, service: str) -> psutil.Process:
        """One that was just killed is waited for."""

        def running() -> psutil.Process | None:
            with suppress(KeyError, psutil.NoSuchProcess):
                found = psutil.Process(RunFolder(self.home).processes()[service]["pid"])
                return found if found.status() != psutil.STATUS_ZOMBIE else None
            return None

        if not (eventually(lambda: bool(running()), _RESTART_SECONDS) and (found := running())):
            raise FedsenseError(f"the supervisor has not restarted {service}")
        return found

    @contextmanager
    def power_cut(self) -> Iterator[None]:
        """The block ends whatever else has files in `folder`."""
        assert self.disk is not None
        # SQLite maps a file into memory, which must not be touched once the disk is gone.
        self._close_database()
        run = RunFolder(self.home)
        groups = [run.supervisor(), *(each["group"] for each in run.processes().values())]
        with self.disk.power_cut():
            for group in filter(None, groups):
                with suppress(ProcessLookupError):
                    os.killpg(group, signal.SIGKILL)
            yield
            with suppress(OSError):  # Its lock files are on that disk.
                self.stop()
        self.start()

    def cut_chain(self, meanwhile: Callable[[], object]) -> int:
        """Kills Ganache, and drops what it logged `meanwhile`. Returns how many bytes that is."""
        folder = self.backend.settings.chain_data
        sizes = {log: log.stat().st_size for log in folder.glob("*.log")}
        meanwhile()
        (chain := self.process("chain")).suspend()
        try:
            eventually(lambda: chain.status() == psutil.STATUS_STOPPED, _RESTART_SECONDS)
            log = max(folder.glob("*.log"))
            dropped = log.stat().st_size - sizes.get(log, 0)
            os.truncate(log, sizes.get(log, 0))
        finally:
            chain.kill()
        chain.wait(_RESTART_SECONDS)
        return dropped

    def back_up(self) -> int:
        """Returns the chain's last block in the backup."""
        made = backups.back_up(self.home, self._backup, self.backend.settings, self._passphrase)
        assert made.chain_block is not None
        return made.chain_block

    def restore(self) -> None:
        """Replaces the home, once it is stopped."""
        shutil.rmtree(self.home)
        backups.restore(self._backup, self.home, self._passphrase)
        self._backup.unlink()

    def _close_database(self) -> None:
        self.backend.db.engine.dispose()
        gc.collect()  # for the connections of commands that have ended


@contextmanager
def new_deployment(
    folder: Path, changes: control.Changes, *, with_disk: bool
) -> Iterator[Deployment]:
    """Its `disk` is None unless one is asked for and can be mounted."""
    with ExitStack() as stack:
        disk = None
        try:
            disk = stack.enter_context(new_disk(folder)) if with_disk else None
        except CannotMountError as error:
            note(f"There can be no power cuts, since no disk image can be mounted: {error}")
        deployment = Deployment(folder.resolve(), disk)
        stack.callback(deployment.stop)
        deployment.start(changes)
        yield deployment
