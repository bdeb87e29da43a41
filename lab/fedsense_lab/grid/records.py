"""A grid's measurements over time: real load shapes, harmless events and stealthy attacks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from fedsense.data.loading import load_inputs
from fedsense.errors import BadInputError
from fedsense.kinds.multilabel import joined
from fedsense.spec.data import DataSettings, Quantity, ReadOptions
from fedsense.spec.seeds import generator
from fedsense_lab.grid.network import INTACT, Matrix, Network

# An attack's size is the false power at an attacked bus, as a share of the grid's mean load.
SIZES, FAINT_SIZES = (0.1, 1.0), (0.02, 0.1)
_MOST_ATTACKED = 3

# The shortest and longest, in steps: of an episode, and of the quiet time before it.
_ATTACKS = (2, 12), (2, 12)
_OUTAGES = (6, 36), (60, 300)
_SWING_EVERY = 50

# Each load and generator drifts from its shape by this much, and forgets over so many steps.
_DRIFT, _DRIFT_STEPS = 0.03, 36
_RENEWABLE_SHARE = 0.2
_RENEWABLE_EVERY = 7

_TRAINING_ENDS, _REFERENCE_ENDS = 0.65, 0.75
_FEWEST_STEPS = 2000


def load_shapes(path: Path, columns: tuple[str, ...], options: ReadOptions) -> Matrix:
    """[steps, columns], each as a share of its peak. Rows are consecutive steps."""
    levels: dict[str, Quantity] = dict.fromkeys(columns, "level")
    data = DataSettings(features=columns, target=columns[0], quantities=levels)
    examples = load_inputs(path, data, options, categories={})
    shapes = examples.inputs()[:, 0].astype(np.float64)
    if len(shapes) < _FEWEST_STEPS:
        raise BadInputError(
            f"{path} has {len(shapes):,} rows of loads, of {_FEWEST_STEPS:,} needed"
        )
    if shapes.min() < 0 or not shapes.max(axis=0).all():
        raise BadInputError(f"{path}: a load must never be negative, nor always zero")
    return np.asarray(shapes / shapes.max(axis=0))


def records(
    network: Network, shapes: Matrix, participants: int, seed: int
) -> Iterator[tuple[str, pl.DataFrame]]:
    """By name. Participants have the first period, the operator the next, and tests the last."""
    grid = _Grid(network, shapes.shape[1], generator(seed, "grid"))
    cuts = [int(share * len(shapes)) for share in (_TRAINING_ENDS, _REFERENCE_ENDS)]
    training, reference, later = np.split(shapes, cuts)
    plans = [(f"site-{at}", training, SIZES, False) for at in range(1, participants + 1)]
    plans += [("reference", reference, SIZES, False), ("test", later, SIZES, True)]
    for name, period, sizes, unseen in [*plans, ("faint", later, FAINT_SIZES, True)]:
        yield name, grid.record(period, sizes, generator(seed, name), unseen=unseen)


class _Grid:
    """What all of a grid's records have in common."""

    def __init__(self, network: Network, shapes: int, rng: np.random.Generator) -> None:
        self._network = network
        self._mixes = rng.dirichlet(np.ones(shapes), network.buses)
        loaded = np.flatnonzero(network.loads)
        self._renewables = rng.choice(loaded, network.buses // _RENEWABLE_EVERY, replace=False)
        self._mean_load = network.loads[loaded].mean()
        self._outages = network.harmless_outages()
        # Power at a bus with neither load nor generator would give any attacker away.
        idle = (network.loads == 0) & (network.generation == 0)
        self._targets = np.flatnonzero(~network.matrix(INTACT)[: network.buses][idle].any(axis=0))

    def record(
        self, shapes: Matrix, sizes: tuple[float, float], rng: np.random.Generator, *, unseen: bool
    ) -> pl.DataFrame:
        network, steps = self._network, len(shapes)
        injections, swings = self._injections(shapes, rng)
        outages = np.full(steps, INTACT)
        for span in _episodes(steps, *_OUTAGES, rng):
            outages[span] = rng.choice(self._outages)
        shifts, size = self._attacks(steps, sizes, rng, unseen=unseen)

        readings = rng.normal(0, network.noise, (steps, len(network.noise)))
        for outage in np.unique(outages):
            rows, matrix = outages == outage, network.matrix(outage)
            angles = shifts[rows] / matrix.diagonal()
            # The attack is a = Hc, so the readings fit the false angles as well as the true ones.
            readings[rows] += network.measure(injections[rows], outage) + angles @ matrix.T
        return pl.DataFrame(readings.astype(np.float32), network.meters).with_columns(
            attacked=pl.Series(
                [joined(f"bus {at + 1}" for at in row.nonzero()[0]) for row in shifts]
            ),
            size=size,
            outage=outages + 1,
            swing=swings,
        )

    def _injections(self, shapes: Matrix, rng: np.random.Generator) -> tuple[Matrix, Matrix]:
        """The power into each bus, and whether a renewable plant has just swung."""
        network, steps, plants = self._network, len(shapes), len(self._renewables)
        loads = network.loads * (shapes @ self._mixes.T) * _drift((steps, network.buses), rng)
        # A plant holds its level, give or take, until a cloud or a gust moves it to any other.
        swings = rng.random((steps, plants)) < 1 / (_SWING_EVERY * plants**0.5)
        levels = np.take_along_axis(rng.random((steps + 1, plants)), swings.cumsum(axis=0), axis=0)
        capacity = _RENEWABLE_SHARE * network.loads.sum() / plants
        loads[:, self._renewables] -= capacity * levels * _drift((steps, plants), rng)
        shares = network.generation * _drift(loads.shape, rng)
        generation = shares * (loads.sum(axis=1) / shares.sum(axis=1))[:, None]
        return generation - loads, swings.any(axis=1)

    def _attacks(
        self, steps: int, sizes: tuple[float, float], rng: np.random.Generator, *, unseen: bool
    ) -> tuple[Matrix, Matrix]:
        """The false MW that each bus's own angle puts on it, and the size of each step's attack."""
        shifts = np.zeros((steps, self._network.buses))
        for span in _episodes(steps, *_ATTACKS, rng):
            count = rng.integers(1, _MOST_ATTACKED, endpoint=True)
            buses = rng.choice(self._targets, count, replace=False)
            # Sets of buses whose numbers have an odd sum are kept for testing, and even ones not.
            while count > 1 and (buses + 1).sum() % 2 != unseen:
                buses = rng.choice(self._targets, count, replace=False)
            shifts[span, buses] = np.exp(rng.uniform(*np.log(sizes))) * rng.choice([-1, 1], count)
        return shifts * self._mean_load, np.abs(shifts).max(axis=1)


def _episodes(
    steps: int, lasting: tuple[int, int], quiet: tuple[int, int], rng: np.random.Generator
) -> Iterator[slice]:
    end = 0
    while (start := end + rng.integers(*quiet, endpoint=True)) < steps:
        end = int(start + rng.integers(*lasting, endpoint=True))
        yield slice(start, end)


def _drift(shape: tuple[int, ...], rng: np.random.Generator) -> Matrix:
    kept = 1 - 1 / _DRIFT_STEPS
    wander = lfilter([(1 - kept**2) ** 0.5], [1, -kept], rng.normal(0, _DRIFT, shape), axis=0)
    return np.asarray(np.exp(wander))
