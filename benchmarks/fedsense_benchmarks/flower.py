"""Running Flower where it can reach nothing but itself."""

import os
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import fedsense_benchmarks
from fedsense.errors import BadInputError, FedsenseError
from fedsense_benchmarks.peers.job import Job

# A network with only loopback, and processes that all end when the first one does.
_ISOLATED = (
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
)
_LONGEST_ROUND_SECONDS = 300
# Flower carries on without clients that fail, and such a round is a quicker one.
_REPLIES = re.compile(r"(\d+) results and \d+ failures")


class Flower:
    """The Flower of another Python. One that cannot be run is refused at once."""

    def __init__(self, python: Path) -> None:
        self._python = python.absolute()
        asking = "from importlib.metadata import version; print(version('flwr')); version('torch')"
        status, self.version = run_isolated(self._python, "-c", asking)
        if status:
            raise BadInputError(f"{python} is not a Python that has flwr and torch")

    def round_seconds(self, job: Job, runtime: str) -> list[float]:
        module = f"fedsense_benchmarks.peers.flower_{runtime}"
        status, output = run_isolated(
            self._python, "-m", module, job.folder, seconds=_LONGEST_ROUND_SECONDS * job.rounds
        )
        seconds, replies = job.take_round_seconds(), _REPLIES.findall(output)
        if status or len(seconds) != job.rounds or set(replies) != {str(job.clients)}:
            last_words = "\n".join(output.splitlines()[-20:])
            raise FedsenseError(f"Flower did not finish every round in full:\n{last_words}")
        return seconds


def run_isolated(python: Path, *arguments: str, seconds: float | None = None) -> tuple[int, str]:
    """Its exit status, and all that it printed."""
    with TemporaryDirectory(prefix="fedsense-flower-") as home:
        Path(home, "fedsense_benchmarks").symlink_to(Path(fedsense_benchmarks.__file__).parent)
        environment = {
            "PATH": f"{python.parent}:{os.environ['PATH']}:/usr/sbin:/sbin",
            **dict.fromkeys(("HOME", "FLWR_HOME", "PYTHONPATH"), home),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
        }

        def run(*command: str | Path) -> tuple[int, str]:
            try:
                done = subprocess.run(
                    [*_ISOLATED, *command],
                    env=environment,
                    cwd=home,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                    timeout=seconds,
                )
            except (FileNotFoundError, subprocess.TimeoutExpired) as error:
                return 1, str(error)
            return done.returncode, done.stdout.strip()

        status, output = run("true")
        if status:
            raise BadInputError(
                f"Flower runs only in a network namespace, and none can be made here: {output}"
            )
        return run(python, *arguments)
