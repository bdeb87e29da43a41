"""Selectors at work on a task file's fleet: FedCS against the clock, and coverage on the map."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from typing import Any

from fedsense.errors import BadInputError
from fedsense.spec.settings import SelectionChoice
from fedsense.spec.task_file import read_task_file
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.amounts import TOKEN
from fedsense_lab.fleet import Fleet, assemble_fleet
from fedsense_lab.simulation import simulate_rounds

# For a file without `fleet.devices`: each kind's share of the fleet, and its seconds.
_KINDS = ((0.5, 2, 0.5), (0.3, 6, 1.5), (0.2, 30, 6))
_DROPOUT = 0.05
_DEADLINE = 60
# Just long enough for all but the stragglers.
_TIGHT_DEADLINE = 10


def with_keys(fleet: Fleet, **changes: Any) -> Fleet:
    """The changes are written as in a task file."""
    settings = fleet.draft.definition.settings
    return fleet.with_settings(**dict(settings.parse(settings.model_dump() | changes, "task")))


def measure_fedcs(
    path: Path, overrides: Sequence[str], places: int, target: float, seeds: int
) -> dict[str, Any]:
    """Seconds on the devices' clock until the test score first reaches the target."""
    by_lot = {"name": "reputation", "places": places, "drawn_percent": 100}
    runs: dict[str, dict[str, Any]] = {
        "random": {"selection": by_lot},
        "random with spares": {"selection": by_lot | {"spare_percent": 30}},
        "random, tight deadline": {"selection": by_lot, "deadline": _TIGHT_DEADLINE},
        "fedcs": {"selection": {"name": "fedcs", "places": places}},
    }
    reached: dict[str, list[tuple[float, int] | None]] = {name: [] for name in runs}
    for seed in range(1, seeds + 1):
        fleet = _with_stragglers(path, [*overrides, f"fleet.seed={seed}"])
        for name, changes in runs.items():
            reached[name].append(_time_to(target, with_keys(fleet, **changes)))
    figures = {}
    for name, results in reached.items():
        ours = [each for each in results if each]
        pairs = zip(results, reached["random"], strict=True)
        ratios = [own[0] / other[0] for own, other in pairs if own and other]
        figures[name] = {
            "seeds_that_reached_it": len(ours),
            "seconds": mean(seconds for seconds, _ in ours) if ours else None,
            "rounds": mean(rounds for _, rounds in ours) if ours else None,
            "share_of_random": mean(ratios) if ratios else None,
            "worst_share_of_random": max(ratios, default=None),
        }
    return figures


def _with_stragglers(path: Path, overrides: Sequence[str]) -> Fleet:
    task = read_task_file(path, overrides)
    if "devices" in task.fleet:
        return assemble_fleet(task, simulated=True)
    size = task.fleet.get("size") or len(assemble_fleet(task, simulated=True).sites)
    devices = [
        {"count": int(share * size), "train": train, "upload": upload, "dropout": _DROPOUT}
        for share, train, upload in _KINDS
    ]
    devices[0]["count"] += size - sum(each["count"] for each in devices)
    fleet = assemble_fleet(replace(task, fleet=task.fleet | {"devices": devices}), simulated=True)
    return with_keys(fleet, deadline=_DEADLINE)


def _time_to(target: float, fleet: Fleet) -> tuple[float, int] | None:
    definition = fleet.draft.definition
    problem, seconds = Problem(definition.settings, definition.data_schema), 0.0
    test, sign = Evaluator(problem, fleet.test), -1 if problem.kind.goal == "lower" else 1
    for record, model in simulate_rounds(fleet):
        seconds += record.seconds
        if sign * test.score(model.floats) >= sign * target:
            return seconds, record.number
    return None


def measure_coverage(
    path: Path, overrides: Sequence[str], places: int, seeds: int
) -> dict[str, Any]:
    """Cells with an accepted update in a round, with the same places and reward."""
    chosen = ['selection.name="coverage"', f"selection.places={places}", *overrides]
    runs: dict[str, list[dict[str, float]]] = {"reputation": [], "coverage": []}
    for seed in range(1, seeds + 1):
        fleet = assemble_fleet(read_task_file(path, [*chosen, f"fleet.seed={seed}"]))
        if not any(site.device.cell for site in fleet.active):
            raise BadInputError("the fleet's files have no lat and lon columns to give cells")
        alone = SelectionChoice.parse({"places": places})
        runs["reputation"].append(_cover(with_keys(fleet, selection=alone)))
        runs["coverage"].append(_cover(fleet))
    figures = {}
    for name, results in runs.items():
        pairs = zip(results, runs["reputation"], strict=True)
        gains = [own["cells"] / other["cells"] - 1 for own, other in pairs]
        means = {key: mean(each[key] for each in results) for key in results[0]}
        gain = means["cells"] / mean(each["cells"] for each in runs["reputation"]) - 1
        figures[name] = means | {"gain": gain, "least_gain": min(gains), "most_gain": max(gains)}
    return figures


def _cover(fleet: Fleet) -> dict[str, float]:
    cells = {site.address: site.device.cell for site in fleet.active if site.device.cell}
    history = list(simulate_rounds(fleet))
    rounds = [[each for each in it.decision.verdicts if each.accepted] for it, _ in history]
    definition, model = fleet.draft.definition, history[-1][1]
    problem = Problem(definition.settings, definition.data_schema)
    tested = [Evaluator(problem, site.test) for site in fleet.sites if site.test]
    ratios = [each.score(model.floats) / each.baseline() for each in tested if each.baseline()]
    return {
        "cells": mean(len({cells.get(each.name) for each in it} - {None}) for it in rounds),
        "cells_in_fleet": len(set(cells.values())),
        "tokens": mean(sum(sum(each.pay) for each in it) for it in rounds) / TOKEN,
    } | ({"median_ratio": median(ratios)} if ratios else {})
