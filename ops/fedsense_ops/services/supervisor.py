"""The detached process that starts a home's services and restarts any that dies or hangs.

While starting, it writes a line of JSON to standard output for each service that is ready, or
one for the error that made it give up.

supervisord and circus leave orphans when they or a service are killed, and they have no probes with
which to start a service once another answers, or to replace one that hangs.
"""

import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from fedsense.errors import FedsenseError
from fedsense_ops.services import chain, ipfs, redis_server, web, worker
from fedsense_ops.services.log_rotation import rotate_logs
from fedsense_ops.services.process import Process
from fedsense_ops.services.run_folder import RunFolder
from fedsense_ops.services.service import Command, Service
from fedsense_ops.services.watchdog import Watchdog
from fedsense_platform.logs import start_logging
from fedsense_platform.settings import Settings

STORES: dict[str, Service] = {"chain": chain, "ipfs": ipfs, "redis": redis_server}
SERVICES: dict[str, Service] = {**STORES, "web": web, "worker": worker}

_STEADY_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 5
_PROBES_BEFORE_A_KILL = 12

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = RunFolder(settings.home)
        self._processes: dict[str, Process] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._ready = {name: threading.Event() for name in (*SERVICES, "setup")}

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self._stopping.set())
        for name in STORES:
            self._start_thread(name, partial(self._serve, name), after=())
        self._start_thread("setup", self._set_up, after=STORES)
        for name in ("web", "worker"):
            self._start_thread(name, partial(self._serve, name), after=("setup",))
        self._start_thread("watchdog", self._kill_hung, after=SERVICES)
        threading.Thread(target=self._stop_when_unused, daemon=True).start()
        # A signal that reaches another thread is only handled once this one wakes.
        while not self._stopping.wait(1):
            with suppress(OSError):
                rotate_logs(self._settings.home / "logs")
        self._stop()

    def _start_thread(self, name: str, work: Callable[[], None], after: Iterable[str]) -> None:
        def when_possible() -> None:
            for needed in after:
                self._ready[needed].wait()
            try:
                work()
            except Exception as error:
                if not self._stopping.is_set():
                    log.exception("%s did not start", name)
                    _send_to_parent(error=str(error), status=getattr(error, "exit_status", 1))
                    self._stopping.set()

        threading.Thread(target=when_possible, daemon=True).start()

    def _serve(self, name: str) -> None:
        if name in self._settings.external:
            self._announce(name)
            return
        command = SERVICES[name].prepare(self._settings)
        process = self._launch(name, command)
        process.wait_until(partial(SERVICES[name].is_ready, self._settings))
        self._announce(name)
        self._keep_alive(process, command)

    def _keep_alive(self, process: Process, command: Command) -> None:
        """Restart at once, or with exponential backoff if the service keeps ending early."""
        pause = 0.0
        while True:
            started = time.monotonic()
            status = process.wait()
            if self._stopping.is_set():
                return
            self._remove(process)
            steady = time.monotonic() - started > _STEADY_SECONDS
            pause = 0 if steady else min(2 * pause or 0.1, _LONGEST_PAUSE_SECONDS)
            log.warning("%s ended with status %d; restarting in %g s", process.name, status, pause)
            if self._stopping.wait(pause):
                return
            try:
                process = self._launch(process.name, command)
            except OSError:  # a full disk or process table may clear
                log.exception("could not restart %s", process.name)

    def _kill_hung(self) -> None:
        timeout = self._settings.hung_after
        watchdog = Watchdog(lambda name: SERVICES[name].is_ready(self._settings), timeout)
        while not self._stopping.wait(timeout / _PROBES_BEFORE_A_KILL):
            with self._lock:
                running = {(name, each.pid): each for name, each in self._processes.items()}
            for name, pid in watchdog.hung(running):
                log.warning("%s has not answered for %g s; killing it", name, timeout)
                running[name, pid].kill()

    def _set_up(self) -> None:
        process = self._launch("setup", setup_command(self._settings))
        if process.wait():
            raise FedsenseError(process.explain("failed"))
        self._remove(process)
        self._announce("setup")

    def _announce(self, name: str) -> None:
        log.info("%s is ready", name)
        _send_to_parent(ready=name)
        self._ready[name].set()

    def _launch(self, name: str, command: Command) -> Process:
        with self._lock:
            if self._stopping.is_set():
                raise FedsenseError("the services are stopping")
            process = self._processes[name] = Process(name, command, self._settings.home)
            self._record()
        return process

    def _remove(self, process: Process) -> None:
        with self._lock:
            if self._processes.pop(process.name, None):
                process.stop()  # its children may have outlived it
                self._record()

    def _record(self) -> None:
        try:
            self._folder.record_processes(self._processes)
        except OSError:
            log.exception("could not record the running processes")

    def _stop_when_unused(self) -> None:
        """Commands that need the services hold this lock shared, so their death releases it."""
        with self._folder.lock("users"):
            if not self._folder.keep.exists():
                self._stopping.set()
                threading.Event().wait()  # the next user waits until this process is gone

    def _stop(self) -> None:
        with self._lock, ThreadPoolExecutor() as pool:
            stores = [self._processes.pop(name) for name in STORES if name in self._processes]
            for layer in (self._processes.values(), stores):
                list(pool.map(Process.stop, layer))
            self._processes.clear()
            self._record()
        log.info("stopped")


def setup_command(settings: Settings) -> Command:
    """Funds the relayer, and returns the command that sets up the database and contract."""
    from eth_keys.datatypes import PrivateKey

    relayer = PrivateKey(settings.relayer_secret()).public_key.to_checksum_address()
    chain.fund(settings.chain_url, relayer)
    return Command([sys.executable, "-m", "fedsense_platform.setup"])


def _send_to_parent(**message: object) -> None:
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")


if __name__ == "__main__":
    loaded = Settings.load(Path(sys.argv[1]))
    start_logging("supervisor", loaded)
    Supervisor(loaded).run()
