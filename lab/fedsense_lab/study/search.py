"""The search that every arm gets: its learning rate and best round, by validation data."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fedsense.data.examples import Examples
from fedsense.errors import FedsenseError
from fedsense.training.evaluator import Evaluator
from fedsense.wire.model import Floats
from fedsense_lab.simulation import StalledError
from fedsense_lab.study.arms import Step

_BLOCKS, _EVERY = 40, 8
_CHECKPOINTS = 8
_ROUNDS_PER_EARLY_CHECKPOINT = 20


@dataclass(frozen=True)
class Run:
    """One model, with what it had cost by the round at which it was best."""

    step: Step
    lr: float
    rounds: int
    error: float
    bytes_up: int
    bytes_down: int
    seconds: float
    cpu_seconds: float
    # The validation error after each round that was looked at.
    curve: dict[int, float]


def hold_out(examples: Examples) -> tuple[Examples, Examples]:
    """Training and validation examples. An eighth is held out, in five unbroken runs.

    Runs, because neighbouring windows are near copies. Five, so that they span the seasons.
    """
    place = np.argsort(np.argsort(examples.starts, kind="stable"))
    held = place * _BLOCKS // len(examples) % _EVERY == _EVERY // 2
    return examples.take(np.flatnonzero(~held)), examples.take(np.flatnonzero(held))


def error_of(evaluator: Evaluator, model: Floats) -> float:
    error = evaluator.kind.error(evaluator.predictions(model), evaluator.examples)
    return error if math.isfinite(error) else math.inf


def best_run(
    train: Callable[[float], Iterator[Step]],
    rates: Sequence[float],
    rounds: int,
    validate: Callable[[Step], float],
) -> Run:
    runs = [run for lr in rates if (run := _best_round(train(lr), lr, rounds, validate))]
    if not runs:
        listed = ", ".join(f"{lr:g}" for lr in rates)
        raise FedsenseError(f"training diverged at each learning rate tried ({listed})")
    return min(runs, key=lambda run: run.error)


def _best_round(
    steps: Iterator[Step], lr: float, rounds: int, validate: Callable[[Step], float]
) -> Run | None:
    # Dense at the start, where a model with little data is at its best however long the task is.
    early = min(max(rounds // _ROUNDS_PER_EARLY_CHECKPOINT, _CHECKPOINTS // 2), 3 * _CHECKPOINTS)
    spaced = (*np.geomspace(1, rounds, early), *np.linspace(0, rounds, _CHECKPOINTS + 1))
    checkpoints = {round(at) for at in spaced}
    best: Run | None = None
    curve: dict[int, float] = {}
    up = down = 0
    for number, (step, seconds, cpu_seconds) in enumerate(_timed(steps), 1):
        up, down = up + step.bytes_up, down + step.bytes_down
        if number in checkpoints and (error := validate(step)) < math.inf:
            curve[number] = error
            if best is None or error < best.error:
                best = Run(step, lr, number, error, up, down, seconds, cpu_seconds, curve)
    return best


def _timed(steps: Iterator[Step]) -> Iterator[tuple[Step, float, float]]:
    """Each step with the time and processor time so far, leaving out the caller's own."""
    seconds = cpu_seconds = 0.0
    with suppress(StalledError):
        wall, cpu = time.perf_counter(), time.process_time()
        for step in steps:
            seconds += time.perf_counter() - wall
            cpu_seconds += time.process_time() - cpu
            yield step, seconds, cpu_seconds
            wall, cpu = time.perf_counter(), time.process_time()
