"""How much of the bonus is a participant's own doing, and how much is chance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.errors import BadInputError
from fedsense.spec.seeds import generator
from fedsense.spec.task_file import read_task_file
from fedsense.task.reference import pack_reference, unpack_reference
from fedsense.training.problem import Problem
from fedsense_lab.fleet import Fleet, assemble_fleet
from fedsense_lab.simulation import simulate_rounds

Earnings = NDArray[np.float64]


def measure_bonus(
    path: Path,
    overrides: Sequence[str] = (),
    rules: Sequence[str] = ("marginal", "shapley"),
    seeds: int = 3,
) -> dict[str, Any]:
    """Total pay in runs of one task file, in which everyone keeps their readings.

    `seeds` varies the first model and the batches. `reference` keeps those, and appraises on two
    disjoint halves of the reference sample. No filter runs, so pay differs by the bonus alone.
    """
    figures = {}
    for rule in rules:
        chosen = [*overrides, f'payout.name="{rule}"', 'defence.name="none"']
        fleet = assemble_fleet(read_task_file(path, chosen))
        halves = _with_half_the_reference(fleet)
        by_seed = [_earnings(_reseeded(fleet, seed)) for seed in range(seeds)]
        figures[rule] = {
            "participants": len(fleet.active),
            "lowest": float(np.min(by_seed)),
            "highest": float(np.max(by_seed)),
            "seeds": _agreement(by_seed),
            "reference": _agreement([_earnings(half) for half in halves]),
        }
    return figures


def _reseeded(fleet: Fleet, seed: int) -> Fleet:
    definition = fleet.draft.definition.model_copy(update={"seed": seed})
    model = Problem(definition.settings, definition.data_schema).initial_model(seed)
    return replace(fleet, draft=replace(fleet.draft, definition=definition, model=model))


def _with_half_the_reference(fleet: Fleet) -> list[Fleet]:
    if fleet.draft.reference is None:
        raise BadInputError("a task without reference data pays no bonus to measure")
    sample = unpack_reference(fleet.draft.reference, fleet.draft.definition.data_schema)
    halves = np.array_split(generator("halves").permutation(len(sample)), 2)
    # In their first order, since the rule's folds keep neighbours together.
    packed = [pack_reference(sample.take(np.sort(half))) for half in halves]
    return [replace(fleet, draft=replace(fleet.draft, reference=half)) for half in packed]


def _earnings(fleet: Fleet) -> Earnings:
    """Each participant's pay over the task, as a share of the mean."""
    earned: Counter[str] = Counter()
    for record, _ in simulate_rounds(fleet):
        earned.update({verdict.name: sum(verdict.pay) for verdict in record.decision.verdicts})
    totals = np.array([earned[site.address] for site in fleet.active], np.float64)
    return np.asarray(totals / totals.mean())


def _agreement(runs: Sequence[Earnings]) -> dict[str, float | None]:
    """Over all pairs of runs. Changes are shares of the mean pay."""
    pairs = list(combinations(runs, 2))
    changes = np.abs([first - second for first, second in pairs])
    # Equal pay has equal rank, and a run that pays all alike has no order to compare.
    ranks = [np.sign(run[:, None] - run).sum(axis=1) for run in runs if np.ptp(run)]
    correlations = [np.corrcoef(pair)[0, 1] for pair in combinations(ranks, 2)]
    return {
        "rank_correlation": float(np.mean(correlations)) if correlations else None,
        "mean_change": float(changes.mean()),
        "largest_change": float(changes.max()),
    }
