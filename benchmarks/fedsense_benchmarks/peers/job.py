"""A workload as files in a folder, from which any process takes its part."""

import json
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from fedsense_benchmarks.peers.plain import Arrays

ROWS = 500


class Job(NamedTuple):
    folder: str
    clients: int
    rounds: int
    hidden: int
    trains: bool

    @classmethod
    def read(cls, folder: str) -> Self:
        return cls(*json.loads(Path(folder, "job.json").read_bytes()))

    def write(self, model: "Arrays", shares: "list[Arrays]") -> None:
        """A share is a client's inputs and labels."""
        Path(self.folder, "job.json").write_text(json.dumps(self))
        for name, arrays in [("model", model), *enumerate(shares)]:
            np.savez(Path(self.folder, f"{name}.npz"), *arrays)

    def initial_model(self) -> "Arrays":
        return self._arrays("model")

    def trainer(self, client: int) -> "Callable[[Arrays], Arrays]":
        if not self.trains:
            return lambda arrays: arrays
        # Only here, so that a client that does not train never waits for torch.
        from fedsense_benchmarks.peers.plain import Trainer

        return Trainer(self.hidden, *self._arrays(str(client)))

    def note_round(self, *_: object) -> None:
        """Call as each round ends, and once before the first."""
        with Path(self.folder, "ends").open("a") as ends:
            print(perf_counter(), file=ends)

    def take_round_seconds(self) -> list[float]:
        ends = Path(self.folder, "ends")
        moments = [float(line) for line in ends.read_text().split()] if ends.exists() else []
        ends.unlink(missing_ok=True)
        return [float(seconds) for seconds in np.diff(moments)]

    def _arrays(self, name: str) -> "Arrays":
        with np.load(Path(self.folder, f"{name}.npz")) as saved:
            return list(saved.values())
