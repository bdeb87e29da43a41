"""Three figures that show a file to be in the wrong unit, stuck or shuffled."""

from typing import NamedTuple

import numpy as np

from fedsense.data.examples import Examples
from fedsense.data.fingerprints import fingerprints
from fedsense.kinds.scaler import measured_columns, untransform
from fedsense.training.problem import Problem

_MOST_EXAMPLES = 20_000


class Vitals(NamedTuple):
    # The powers of ten by which the median column's large readings pass the scaler's.
    powers: float
    # The share of examples that repeat the one before, or in which nothing changes.
    frozen: float
    # How much more often a reading is nearer to the one before than to a distant one.
    order: float


def vitals_of(problem: Problem, examples: Examples) -> Vitals:
    data, scale = problem.settings.data, problem.schema.inputs
    width = examples.readings.shape[1]
    measured = np.broadcast_to(measured_columns(data, examples.categories), width)
    usual = np.broadcast_to(untransform(np.abs(scale.centre) + scale.spread, data), width)
    readings = np.ascontiguousarray(examples.readings[:, measured])
    starts = examples.starts[:: -(-len(examples) // _MOST_EXAMPLES)]
    middles = readings[starts + examples.window // 2]

    ratios = np.quantile(np.abs(middles), 0.95, axis=0) / usual[measured]
    powers = np.median(np.log10(ratios[ratios > 0])) if ratios.any() else 0.0
    numbers = fingerprints(examples, readings)
    frozen = np.sum(numbers[1:] == numbers[:-1]) / len(numbers)
    if examples.window == 1 or not data.has_columns or not measured.any():
        return Vitals(float(powers), float(frozen), 0.0)

    changes = np.r_[0, np.any(readings[1:] != readings[:-1], axis=1).cumsum()]
    frozen = max(frozen, np.mean(changes[starts] == changes[starts + examples.window - 1]))
    before = readings[starts + examples.window // 2 - 1]
    distant = np.roll(middles, len(middles) // 2, axis=0)
    order = np.sign(np.abs(middles - distant) - np.abs(middles - before)).mean()
    return Vitals(float(powers), float(frozen), float(order))
