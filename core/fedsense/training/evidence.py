"""What goes with each update to show that its author holds real data, and its own."""

from collections.abc import Iterable

from fedsense.data.examples import Examples
from fedsense.training import data_sketch
from fedsense.training.probe import probe_of, probe_size
from fedsense.training.problem import Problem
from fedsense.wire.layout import DATA_SKETCH, PROBE
from fedsense.wire.model import Floats

_MAKERS = {PROBE: probe_of, DATA_SKETCH: data_sketch.data_sketch_of}


def evidence_sizes(problem: Problem) -> dict[str, int]:
    """Of the sections that this kind of task can have."""
    size = probe_size(problem)
    return {PROBE: size, DATA_SKETCH: data_sketch.SIZE} if size else {}


def evidence_of(problem: Problem, examples: Examples, sections: Iterable[str]) -> Floats:
    return {name: _MAKERS[name](problem, examples) for name in sections}


def has_sizes(problem: Problem, sizes: dict[str, int]) -> bool:
    """Whether these are the problem's own, with any of the evidence that it can have."""
    evidence = {name: size for name, size in evidence_sizes(problem).items() if name in sizes}
    return sizes == problem.sizes | evidence
