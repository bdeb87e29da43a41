"""What fedsense costs when it has nothing to do."""

import math
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from fedsense.errors import FedsenseError
from fedsense_benchmarks.harness import FEDSENSE
from fedsense_benchmarks.system.scale import family
from fedsense_client import Platform
from fedsense_participant.home import Home
from fedsense_participant.storage.progress import State

_STARTS = 7
_JOINING_SECONDS, _SETTLING_SECONDS = 120, 5
_TASK = """
name = "Waiting for more participants"
kind = "forecast"
data = {features = ["x"], target = "x", reference = "readings.csv"}
"""


def measure_start() -> dict[str, float]:
    """Median seconds of `--help`, beside a Python that does nothing."""
    commands = {"help": [*FEDSENSE, "--help"], "python": [sys.executable, "-c", "pass"]}
    return {
        name: median(_seconds(command) for _ in range(_STARTS))
        for name, command in commands.items()
    }


def measure_idle(
    platform: Platform, services: Mapping[str, int], seconds: float
) -> dict[str, float]:
    """The percentage of one core that each service takes, and an agent that waits for a round."""
    with _waiting_agent(platform) as agent:
        time.sleep(_SETTLING_SECONDS)
        programs = {**services, "agent": agent}
        before = {name: _cpu_seconds(pid) for name, pid in programs.items()}
        time.sleep(seconds)
        spent = {name: _cpu_seconds(pid) - before[name] for name, pid in programs.items()}
    return {name: 100 * each / seconds for name, each in spent.items()}


@contextmanager
def _waiting_agent(platform: Platform) -> Iterator[int]:
    with TemporaryDirectory(prefix="fedsense-bench-") as name:
        readings, file, log = (Path(name, it) for it in ("readings.csv", "task.toml", "log"))
        # With too few different windows, the privacy floor would have the agent sit out.
        readings.write_text("\n".join(["x", *(f"{math.sin(step):.4f}" for step in range(500))]))
        file.write_text(_TASK)
        task = platform.publish_file(file).id
        joining = ("join", platform.invite(task).url, "--headless", "--data", str(readings))
        command = [*FEDSENSE, *joining, "--home", name]
        with log.open("wb") as output:
            agent = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            give_up_at = time.monotonic() + _JOINING_SECONDS
            while [each.progress().state for each in Home(name).tasks()] != [State.WAITING]:
                if agent.poll() is not None or time.monotonic() > give_up_at:
                    raise FedsenseError(f"the agent is not waiting for a round: {log.read_text()}")
                time.sleep(0.5)
            yield agent.pid
        finally:
            agent.kill()
            agent.wait()


def _seconds(command: Sequence[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def _cpu_seconds(pid: int) -> float:
    total = 0.0
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
