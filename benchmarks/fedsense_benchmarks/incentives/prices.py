"""Learning a task's prices: fit the game, train both sides, and price the task by the result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedsense.rules.integers import ONE
from fedsense.rules.payout.learned import LEAST_QUALITY, Learned
from fedsense.rules.payout.rule import units
from fedsense.spec.seeds import generator
from fedsense.spec.task_file import read_task_file
from fedsense.wire.amounts import TOKEN
from fedsense_benchmarks.incentives.price_game import (
    PRICES,
    Game,
    Market,
    Operator,
    Owners,
    best_response,
)
from fedsense_benchmarks.incentives.q_learning import Players, by_rule
from fedsense_benchmarks.incentives.selection import with_keys
from fedsense_benchmarks.incentives.value_curve import Array, Trace, fit_curve, trace_of
from fedsense_lab.fleet import Fleet, assemble_fleet
from fedsense_lab.simulation import simulate

# The shares of the fleet that take part in the runs that are fitted, and in one that is held out.
_FITTED, _HELD_OUT = (0.1, 0.2, 1.0), 0.4
# In equal shares of the reward, for members whose device gives no cost.
_CHEAPEST, _DEAREST = 0.1, 0.6
_SAMPLES = 1000


def measure_pricing(
    path: Path, overrides: Sequence[str], seeds: int, steps: int, worth: float
) -> dict[str, Any]:
    """`worth` is that of a model with no loss, in multiples of the task's escrow."""
    fleet = assemble_fleet(read_task_file(path, [*overrides, 'payout.name="learned"']))
    settings = fleet.draft.definition.settings
    traces = [_trace(fleet, share) for share in _FITTED]
    curve, seen = fit_curve(traces), traces[-1].qualities
    qualities = np.array([np.mean(seen.get(site.address, 0.0)) for site in fleet.active])

    utilities, trained = [], []
    for seed in range(1, seeds + 1):
        facts = (settings.rounds, settings.min_updates, qualities, _costs(fleet, seed))
        game = Game(curve, *facts, worth * settings.rounds)
        players = Players(game, seed)
        players.train(steps)
        utilities.append(_utilities(game, players, seed))
        trained.append((game, players))
    game, players = trained[0]
    return {
        "fit": {
            **vars(curve),
            "r2_held_out": curve.explains(_trace(fleet, _HELD_OUT)),
            "quality_against_skew": _against_skew(fleet, qualities),
        },
        "pricing": {
            name: {
                "utility": float(np.mean([each[name][0] for each in utilities])),
                "share_of_best": float(np.mean([each[name][1] for each in utilities])),
                "worst_share_of_best": min(each[name][1] for each in utilities),
            }
            for name in utilities[0]
        },
        "task": _priced(_as_players(fleet, game, players.owners), players.rule()),
        "policy": players.rule().policy,
    }


def _trace(fleet: Fleet, share: float) -> Trace:
    places = max(round(share * len(fleet.active)), fleet.draft.definition.settings.min_updates)
    return trace_of(with_keys(fleet, selection={"places": places, "drawn_percent": 100}))


def _share(fleet: Fleet) -> float:
    return fleet.draft.definition.settings.reward / len(fleet.active)


def _costs(fleet: Fleet, seed: int) -> Array:
    costs = generator(seed, "costs").uniform(_CHEAPEST, _DEAREST, len(fleet.active))
    for at, site in enumerate(fleet.active):
        if site.device.cost is not None:
            costs[at] = units(site.device.cost) / _share(fleet)
    return costs


def _utilities(game: Game, players: Players, seed: int) -> dict[str, tuple[float, float]]:
    """Each policy's, and its share of the best one's, all with the owners who learned."""
    rng = generator(seed, "market")
    market = Market(game, players.owners, rng, _SAMPLES)

    def fixed(level: int) -> Operator:
        return lambda state: np.full(len(state.bought), level)

    at_one_price = [market.utility(fixed(level)) for level in range(len(PRICES))]
    found = {
        "best by search": market.utility(market.searched()),
        "learned": market.utility(by_rule(players.rule(), game.rounds), plays=500),
        "the default table": market.utility(by_rule(Learned(), game.rounds), plays=500),
        "fixed, the best price": max(at_one_price),
        "fixed, half a share": at_one_price[len(PRICES) // 2 - 1],
        "greedy": market.utility(market.searched(foresight=False)),
        "random": market.utility(lambda state: rng.integers(len(PRICES), size=len(state.bought))),
    }
    shares = {name: (value, value / found["best by search"]) for name, value in found.items()}
    offer = np.broadcast_arrays(PRICES[:, None, None], game.draw_costs(100, rng), game.qualities)
    gains = offer[0] * offer[2] - offer[1]
    ours, best = (float(np.mean(gains * it(*offer))) for it in (players.owners, best_response))
    return shares | {"owners, learned": (ours, ours / best)}


def _against_skew(fleet: Fleet, qualities: Array) -> float | None:
    """The correlation with how far each owner's labels are from everyone's, which no rule sees."""
    labels = fleet.draft.definition.data_schema.labels
    if not labels:
        return None
    held = np.array([[np.mean(it.train.targets == one) for one in labels] for it in fleet.active])
    return float(np.corrcoef(np.abs(held - held.mean(axis=0)).sum(axis=1), qualities)[0, 1])


def _as_players(fleet: Fleet, game: Game, owners: Owners) -> Fleet:
    """Each member's least reward is what the lowest price that it learned to take assures."""
    takes = owners(*np.broadcast_arrays(PRICES[:, None], game.costs, game.qualities))
    lowest = np.where(takes, PRICES[:, None], 2).min(axis=0) - PRICES[0] / 2
    least = lowest * _share(fleet) * LEAST_QUALITY / ONE / TOKEN
    sites = [
        replace(site, device=site.device.model_copy(update={"least_reward": float(tokens)}))
        for site, tokens in zip(fleet.active, least, strict=True)
    ]
    return replace(fleet, sites=sites)


def _priced(fleet: Fleet, rule: Learned) -> dict[str, dict[str, float]]:
    figures = {}
    for name, policy in {"learned": rule.policy, "half a share": [[50]], "full": [[100]]}.items():
        result = simulate(with_keys(fleet, payout={"name": "learned", "policy": policy}))
        figures[name] = {
            result.metric: result.score,
            "tokens": sum(member.tokens for member in result.members),
            "updates": sum(member.rounds for member in result.members),
            "void_rounds": len(result.round_seconds) - result.rounds,
        }
    return figures
