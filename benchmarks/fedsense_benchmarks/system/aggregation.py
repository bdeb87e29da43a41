"""Aggregation rules beside Flower's and ByzFL's, where those are installed, and plain NumPy."""

import json
import math
import os
import sys
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_info

from fedsense.errors import FedsenseError
from fedsense.round.filter import CheckFilter, can_run
from fedsense.rules.aggregation import SHARE_BITS, Term
from fedsense.rules.context import RoundContext
from fedsense.rules.defences import DEFENCES
from fedsense.rules.integers import apportion
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Member
from fedsense.spec.needs import Need
from fedsense.wire.layout import WEIGHTS, Layer
from fedsense.wire.model import Model
from fedsense.wire.update import Section, Update
from fedsense_benchmarks.flower import run_isolated

Matrix = NDArray[np.float32]
Kernels = Mapping[str, Callable[[], object]]

_DEFENCES = {
    "fedavg": "none",
    "multi-krum": "multi-krum",
    "median": "median",
    "trimmed-mean": "trimmed-mean",
}
# The share of attackers that our rules assume by default, so the peers are given the same.
_ATTACKERS_PERCENT = 30
_FLOOR_COLUMNS = 4096


def measure_with_peers(folders: Sequence[Path], *sizes: int) -> dict[str, Any]:
    """`measure_kernels`, in a process with no network that also imports from `folders`.

    Being new, it is free of the one-thread limit that training puts on a process.
    """
    if not folders and not find_spec("flwr"):
        return measure_kernels(*sizes)
    given = json.dumps([[str(folder.absolute()) for folder in folders], sizes])
    status, output = run_isolated(Path(sys.executable), "-m", __name__, given)
    if status:
        raise FedsenseError(f"the benchmark failed:\n{output}")
    return dict(json.loads(output.splitlines()[-1]))


def measure_kernels(updates: int = 100, size: int = 1_000_000, repeats: int = 3) -> dict[str, Any]:
    """Each rule's best time over `repeats`, in which the implementations take turns.

    Each gets the same numbers in its own type: 16-bit integers for ours, float32 for the others.
    The default filter is set beside the others' Multi-Krum.
    `speedup` is their time over ours, and `extra_memory` our peak over the size of our input.
    """
    rng = np.random.default_rng(0)
    rows = [rng.integers(-(2**15), 2**15, size, np.int16) for _ in range(updates)]
    matrix = np.stack(rows, dtype=np.float32)
    ours = {rule: partial(_ours, defence, rows) for rule, defence in _DEFENCES.items()}
    ours["default"] = partial(_default, rows)
    attackers = updates * _ATTACKERS_PERCENT // 100
    others = {"numpy": _floor(matrix, attackers)}
    if find_spec("flwr"):
        others["flower"] = _flower(matrix, attackers)
    if find_spec("byzfl"):
        others |= _byzfl(matrix, attackers)

    figures = {}
    for rule, kernel in ours.items():
        like = "multi-krum" if rule == "default" else rule
        contenders: Kernels = {"fedsense": kernel} | {who: others[who][like] for who in others}
        runs = [{who: _seconds(run) for who, run in contenders.items()} for _ in range(repeats)]
        seconds = {who: min(run[who] for run in runs) for who in contenders}
        figures[rule] = {
            "seconds": seconds,
            "speedup": {who: seconds[who] / seconds["fedsense"] for who in others},
            "extra_memory": _peak_bytes(kernel) / sum(row.nbytes for row in rows),
        }
    threads = {pool["internal_api"]: pool["num_threads"] for pool in threadpool_info()}
    return {"updates": updates, "size": size, "threads": threads, "rules": figures}


def _ours(name: str, rows: Sequence[NDArray[np.int16]]) -> object:
    """Measuring, judging and the exact sum."""
    defence = DEFENCES.build(name)
    base, updates = _round_of(rows)
    for check in defence.checks(has_reference=False):
        figures = check.measure(RoundContext(base, list(updates), list(updates.values()), None, {}))
        measured = [
            MeasuredUpdate(
                members=(Member(address=address, rows=1),),
                measurement=Measurement(exact={key: int(figures[key][at]) for key in figures}),
            )
            for at, address in enumerate(updates)
        ]
        found = zip(updates, check.judge(measured, {}), strict=True)
        updates = {who: updates[who] for who, finding in found if finding.refusal is None}
    return defence.aggregator().sum(_equal_terms(updates))


def _default(rows: Sequence[NDArray[np.int16]]) -> object:
    """Each check that reads only the weights, on a model of one layer, and the sum of all."""
    defence, side = DEFENCES.build("default"), math.isqrt(len(rows[0]))
    base, updates = _round_of(rows)
    unmet, layer = frozenset({Need.REFERENCE}), Layer(slice(0, side * side), side, side)
    checks = [it for it in defence.checks(has_reference=False) if can_run(it, base.sizes, unmet)]
    context = RoundContext(base, list(updates), list(updates.values()), None, {}, lambda: layer)
    found = CheckFilter(checks, defence.aggregator()).measure(context, {}, len(updates))
    measured = [
        MeasuredUpdate(members=(Member(address=address, rows=1),), measurement=measurement)
        for address, measurement in zip(updates, found, strict=True)
    ]
    for check in checks:
        check.judge(measured, {})
    return defence.aggregator().sum(_equal_terms(updates))


def _round_of(rows: Sequence[NDArray[np.int16]]) -> tuple[Model, dict[str, Update]]:
    updates = {f"0x{at:040x}": Update({WEIGHTS: Section(row, 0)}) for at, row in enumerate(rows)}
    return Model({WEIGHTS: np.zeros(len(rows[0]), np.int32)}), updates


def _equal_terms(updates: Mapping[str, Update]) -> list[Term]:
    shares = zip(updates.values(), apportion(1 << SHARE_BITS, [1] * len(updates)), strict=True)
    return [Term(update, {WEIGHTS: share}) for update, share in shares]


def _floor(matrix: Matrix, attackers: int) -> Kernels:
    """One pass, the Gram matrix alone (in float32, so not exact), and sorting in blocks."""

    def middle(trim: int) -> object:
        starts = range(0, matrix.shape[1], _FLOOR_COLUMNS)
        blocks = (np.sort(matrix[:, at : at + _FLOOR_COLUMNS].T.copy()) for at in starts)
        return [block[:, trim : len(matrix) - trim].mean(axis=1) for block in blocks]

    return {
        "fedavg": partial(matrix.mean, axis=0),
        "multi-krum": lambda: matrix @ matrix.T,
        "median": partial(middle, (len(matrix) - 1) // 2),
        "trimmed-mean": partial(middle, attackers),
    }


def _flower(matrix: Matrix, attackers: int) -> Kernels:
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
    flower = import_module("flwr.server.strategy.aggregate")
    results = [([row], 1) for row in matrix]
    return {
        "fedavg": partial(flower.aggregate, results),
        "multi-krum": partial(flower.aggregate_krum, results, attackers, len(matrix) - attackers),
        "median": partial(flower.aggregate_median, results),
        "trimmed-mean": partial(flower.aggregate_trimmed_avg, results, _ATTACKERS_PERCENT / 100),
    }


def _byzfl(matrix: Matrix, attackers: int) -> dict[str, Kernels]:
    import torch

    byzfl = import_module("byzfl")
    rules = {
        "fedavg": byzfl.Average(),
        "multi-krum": byzfl.MultiKrum(attackers),
        "median": byzfl.Median(),
        "trimmed-mean": byzfl.TrMean(attackers),
    }
    back_ends = {"byzfl-numpy": matrix, "byzfl-torch": torch.from_numpy(matrix)}
    return {
        who: {name: partial(rule, given) for name, rule in rules.items()}
        for who, given in back_ends.items()
    }


def _seconds(kernel: Callable[[], object]) -> float:
    # BLAS and OpenMP threads spin for a while after a call, which would slow the next contender.
    time.sleep(0.2)
    start = time.perf_counter()
    kernel()
    return time.perf_counter() - start


def _peak_bytes(kernel: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        kernel()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


if __name__ == "__main__":
    peer_folders, given_sizes = json.loads(sys.argv[1])
    sys.path += peer_folders
    print(json.dumps(measure_kernels(*given_sizes)))
