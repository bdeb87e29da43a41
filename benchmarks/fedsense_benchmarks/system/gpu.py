"""A round's training and measuring, on a GPU beside the CPU."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median
from timeit import repeat
from typing import Any
from unittest import mock

import torch

from fedsense.round.contribution import Contribution
from fedsense.round.run import run_round
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.task.draft import reference_evaluator
from fedsense.task.methods import load_methods
from fedsense.training.device import measuring_device, multiply_adds, training_device
from fedsense.training.problem import Problem
from fedsense.wire.update import Update
from fedsense_lab.drivers.star import TopologyDriver
from fedsense_lab.fleet import Fleet


def measure_devices(fleet: Fleet, repeats: int) -> dict[str, Any]:
    """Of the first round: one member's training, and all that a worker does with the updates."""
    definition, seconds = fleet.draft.definition, {}
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    for name in devices:
        with mock.patch.dict(os.environ, FEDSENSE_DEVICE=name):
            seconds[name] = {job: _typical(work, repeats) for job, work in _jobs(fleet).items()}
    problem = Problem(definition.settings, definition.data_schema)
    reference = reference_evaluator(definition, fleet.draft.reference)
    examples = len(reference.examples) if reference else 0
    with mock.patch.dict(os.environ, FEDSENSE_DEVICE="auto"):
        passes = {
            "training": (definition.settings.train.batch_size, training_device(problem)),
            "measuring": (examples, measuring_device(problem, examples)),
        }
    return {
        job: {
            "million_multiply_adds": at_once * multiply_adds(problem) / 1e6,
            **{f"{name}_ms": 1000 * seconds[name][job] for name in devices},
            "auto_takes": chosen.type,
        }
        for job, (at_once, chosen) in passes.items()
    }


def _jobs(fleet: Fleet) -> dict[str, Callable[[], object]]:
    definition, state, driver = (
        fleet.draft.definition,
        ServerState(fleet.draft.model),
        TopologyDriver(fleet),
    )
    methods, reference = (
        load_methods(definition),
        reference_evaluator(definition, fleet.draft.reference),
    )
    selected, first = sorted(site.address for site in fleet.active), fleet.active[0]
    given = [driver.contribution(site, state, 1) for site in fleet.active]

    def measure() -> None:
        # A new round's updates are new objects, of which nothing has been worked out yet.
        fresh = [_afresh(each) for each in given]
        run_round(methods, state, RoundInputs(Participation(selected=selected), fresh, reference))

    return {"training": partial(driver.contribution, first, state, 1), "measuring": measure}


def _afresh(given: Contribution) -> Contribution:
    update = given.update
    return replace(given, update=replace(update)) if isinstance(update, Update) else given


def _typical(work: Callable[[], object], repeats: int) -> float:
    """Results come back to the CPU, so no GPU work is left over. The first call only warms up."""
    return median(repeat(work, number=1, repeat=repeats + 1)[1:])
