"""FLI beside equal and proportional sharing, on the same rounds, costs and budget."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedsense.round.methods import Methods
from fedsense.round.pay import share_reward
from fedsense.rules.checks import MethodState
from fedsense.rules.integers import apportion
from fedsense.rules.participation import Participation
from fedsense.rules.payout.bonus import merits
from fedsense.rules.payout.fli import FLI
from fedsense.rules.payout.rule import units
from fedsense.spec.seeds import generator
from fedsense.spec.task_file import read_task_file
from fedsense.task.methods import load_methods
from fedsense.wire.amounts import TOKEN
from fedsense.wire.declarations import Declaration
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate_rounds

# For each round, the worth of each accepted update by its author.
Rounds = Sequence[Mapping[str, int]]
Pay = list[dict[str, int]]

# True costs are spread evenly between these multiples of their mean.
_CHEAPEST, _DEAREST = 0.4, 1.6


def measure_regret(
    path: Path, overrides: Sequence[str], loads: Sequence[int], seeds: int
) -> dict[str, Any]:
    """A load is the fleet's costs in percent of the reward. Figures are tokens, over the seeds."""
    runs: dict[str, list[dict[str, float]]] = {}
    for seed in range(1, seeds + 1):
        chosen = [*overrides, 'payout.name="fli"', f"fleet.seed={seed}"]
        fleet = assemble_fleet(read_task_file(path, chosen), simulated=True)
        methods, people = load_methods(fleet.draft.definition), [it.address for it in fleet.active]
        methods = _believe_costs(methods, len(people))
        decisions = [record.decision for record, _ in simulate_rounds(fleet)]
        worth = [{it.name: it.worth for it in each.verdicts if it.accepted} for each in decisions]
        drawn = generator(seed, "costs").uniform(_CHEAPEST, _DEAREST, len(people))
        for load in loads:
            amounts = drawn / drawn.sum() * methods.settings.reward * load / 100
            costs = dict(zip(people, map(int, amounts), strict=True))
            for name, figures in _compare(methods, list(filter(None, worth)), costs).items():
                runs.setdefault(f"{name}, costs {load}%", []).append(figures)
    return {
        name: {key: float(np.mean([each[key] for each in results])) for key in results[0]}
        for name, results in runs.items()
    }


def _believe_costs(methods: Methods, people: int) -> Methods:
    """Up to two equal shares, unless the task has a cap of its own."""
    rule = methods.payout
    assert isinstance(rule, FLI)
    if rule.cost_cap is not None:
        return methods
    cap = 2 * methods.budget // people / TOKEN
    return replace(methods, payout=rule.model_copy(update={"cost_cap": cap}))


def _compare(methods: Methods, rounds: Rounds, costs: dict[str, int]) -> dict[str, Any]:
    rule = methods.payout
    assert isinstance(rule, FLI)

    def shared(claims: Callable[[list[int]], list[int]]) -> Pay:
        parts = (apportion(methods.settings.reward, claims([*it.values()])) for it in rounds)
        return [dict(zip(it, paid, strict=True)) for it, paid in zip(rounds, parts, strict=True)]

    def earned(claim: int) -> int:
        return sum(each.get(liar, 0) for each in _by_fli(methods, rounds, costs | {liar: claim}))

    liar = min(costs, key=lambda who: costs[who])
    at_cap = earned(units(rule.cost_cap or 0))
    lying = {
        "gain_by_claiming_the_cap": at_cap / max(earned(costs[liar]), 1) - 1,
        "further_gain_past_the_cap": earned(10_000 * TOKEN) / max(at_cap, 1) - 1,
    }
    return {
        "fli": _regret(_by_fli(methods, rounds, costs), costs) | lying,
        "equal": _regret(shared(lambda worth: [1] * len(worth)), costs),
        "proportional": _regret(shared(lambda worth: merits(worth, rule.spreads)), costs),
    }


def _by_fli(methods: Methods, rounds: Rounds, costs: Mapping[str, int]) -> Pay:
    declarations = {who: Declaration(cost=cost) for who, cost in costs.items()}
    public_state: dict[str, MethodState] = {}
    paid = []
    for number, worth in enumerate(rounds, 1):
        participation = Participation(number, declarations=declarations, selected=list(costs))
        amounts = share_reward(methods, participation, [*worth], [*worth.values()], public_state)
        paid.append(dict(zip(worth, amounts, strict=True)))
    return paid


def _regret(paid: Pay, costs: Mapping[str, int]) -> dict[str, float]:
    """Each participant's unmet costs after the last round."""
    regret = dict.fromkeys(costs, 0)
    for amounts in paid:
        for who, amount in amounts.items():
            regret[who] = max(regret[who] + costs[who] - amount, 0)
    tokens = np.array([*regret.values()]) / TOKEN
    return {"mean_regret": tokens.mean(), "deviation": tokens.std(), "worst": tokens.max()}
