"""Starts, stops and inspects a home's services."""

import fcntl
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from fedsense.errors import BadInputError, FedsenseError, UnreachableError
from fedsense_ops.progress import Progress, no_progress
from fedsense_ops.services import ports
from fedsense_ops.services.process import (
    GRACE_SECONDS,
    Process,
    end_abandoned,
    eventually,
    log_path,
    open_log,
)
from fedsense_ops.services.run_folder import SUPERVISOR, RunFolder
from fedsense_ops.services.supervisor import SERVICES, STORES
from fedsense_platform.settings import Settings

Changes = Mapping[str, str | int | None]

_RECOVERY_SECONDS = 30


@contextmanager
def running(
    home: Path, changes: Changes | None = None, progress: Progress = no_progress
) -> Iterator[Settings]:
    """Have the services up for the block, starting them if they are down.

    Services started this way stop with the last command that uses them, however it ends.
    Those that `up` started stay. `changes` are settings to remember if the start succeeds.
    """
    folder = RunFolder(home := home.resolve())
    with folder.lock("users", shared=True) as users:
        try:
            with folder.lock("control"):
                if is_up(Settings.load(home)):
                    settings = _await_running(home, changes or {})
                else:
                    settings = _start(home, changes or {}, progress)
            yield settings
        finally:
            if _is_last(users) and not folder.keep.exists():
                down(home)


@contextmanager
def stores(settings: Settings) -> Iterator[Settings]:
    """Have the chain, IPFS and Redis answer for the block, but start nothing that moves a task."""
    home, folder = settings.home, RunFolder(settings.home)
    with folder.lock("control"), ExitStack() as started:
        if not is_up(settings):
            _clean_up(home)
            own = [name for name in STORES if name not in settings.external]
            settings = ports.assign(settings, own)
            for name in own:
                process = Process(name, STORES[name].prepare(settings), home)
                started.callback(process.stop)
                process.wait_until(partial(STORES[name].is_ready, settings))
        if silent := [name for name, store in STORES.items() if not store.is_ready(settings)]:
            raise UnreachableError(f"no answer from {', '.join(silent)}: see `fedsense doctor`")
        yield settings


def is_up(settings: Settings) -> bool:
    """Whether the home's supervisor is running, or another process manager has its job."""
    return not settings.supervised or RunFolder(settings.home).supervisor() is not None


def up(home: Path, changes: Changes | None = None, progress: Progress = no_progress) -> Settings:
    """Start the services, and leave them running."""
    with running(home, changes, progress) as settings:
        RunFolder(settings.home).keep.touch()
    return settings


def down(home: Path) -> bool:
    """Stop the services, and say whether they were running."""
    if not home.exists():
        return False
    folder = RunFolder(home := home.resolve())
    with folder.lock("control"):
        was_running = folder.supervisor() is not None
        for number in (signal.SIGTERM, signal.SIGKILL):
            if pid := folder.supervisor():
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
                eventually(lambda: not folder.supervisor(), 3 * GRACE_SECONDS)
        _clean_up(home)
    return was_running


def status(settings: Settings) -> dict[str, Any]:
    """The platform's addresses, and for each service its pid and whether it answers."""
    folder = RunFolder(settings.home)
    processes = folder.processes() if folder.supervisor() else {}

    def inspect(name: str) -> dict[str, Any]:
        pid = processes.get(name, {}).get("pid")
        present = pid is not None or name in settings.external or not settings.supervised
        return {"pid": pid, "ok": present and SERVICES[name].is_ready(settings)}

    with ThreadPoolExecutor(len(SERVICES)) as pool:
        services = dict(zip(SERVICES, pool.map(inspect, SERVICES), strict=True))
    addresses = {"url": settings.url, "rpc_url": settings.rpc_url}
    # A home gets its ports when it first starts.
    return (addresses if settings.web_port else dict.fromkeys(addresses)) | {"services": services}


def failing(report: Mapping[str, Any]) -> list[str]:
    """The services that do not answer, from the result of `status`."""
    return [name for name, service in report["services"].items() if not service["ok"]]


def _start(home: Path, changes: Changes, progress: Progress) -> Settings:
    _clean_up(home)
    before = Settings.stored(home)
    try:
        settings = Settings.remember(home, **changes)
        if changes.get("ipfs_swarm_port") and "ipfs" in settings.external:
            raise BadInputError("only the home's own IPFS node can be put online, not `ipfs_url`")
        own = [name for name in STORES if name not in settings.external]
        settings = ports.assign(settings, ["web", *own])
        for name, store in STORES.items():
            if name in own:
                store.prepare(settings)  # here, so that the user sees what is being installed
            elif not store.is_ready(settings):
                raise UnreachableError(f"{name} does not answer at FEDSENSE_{name.upper()}_URL")
        _launch_supervisor(home, progress)
    except BaseException:
        Settings.remember(home, **{name: before.get(name) for name in changes})
        raise
    return settings


def _launch_supervisor(home: Path, progress: Progress) -> None:
    folder = RunFolder(home)
    with open_log(home, "supervisor") as log:
        supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", SUPERVISOR, home],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    folder.record_supervisor(supervisor.pid)
    assert supervisor.stdout
    waiting = {*SERVICES, "setup"}
    with supervisor.stdout as lines, progress("Starting the services", len(waiting)) as bar:
        for message in map(json.loads, lines):
            if "error" in message:
                error = FedsenseError(message["error"])
                error.exit_status = message["status"]
                raise error
            waiting.remove(message["ready"])
            bar.advance()
            if not waiting:
                return
    raise FedsenseError(f"the supervisor ended early: see {log_path(home, 'supervisor')}")


def _await_running(home: Path, changes: Changes) -> Settings:
    stored = Settings.stored(home)
    if any(stored.get(name) != value for name, value in changes.items()):
        raise BadInputError("the services are up with other settings: run `fedsense down` first")
    settings = Settings.load(home)
    if not eventually(lambda: not failing(status(settings)), _RECOVERY_SECONDS):
        names = ", ".join(failing(status(settings)))
        raise UnreachableError(f"no answer from {names}: see {home / 'logs'}")
    return settings


def _clean_up(home: Path) -> None:
    """Remove what is left of a supervisor that is gone."""
    folder = RunFolder(home)
    for process in folder.processes().values():
        end_abandoned(process["group"], home)
    folder.keep.unlink(missing_ok=True)


def _is_last(users: IO[bytes]) -> bool:
    try:
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
