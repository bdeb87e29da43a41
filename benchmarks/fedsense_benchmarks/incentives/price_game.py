"""The game, in many plays at once. The operator posts a price, and each owner works or sits out.

An owner gets `price * quality - cost`, in equal shares of the reward. The operator gets what the
round adds to the model's worth, less the pay and the cost of opening rounds, in whole rewards.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.rules.payout.learned import RAISE
from fedsense_benchmarks.incentives.value_curve import Array, Curve

Levels = NDArray[np.int64]
# Whether to work, from prices, costs and qualities of one shape.
Owners = Callable[[Array, Array, Array], NDArray[np.bool_]]

_PRICE_STEP = 10
PRICES = np.arange(_PRICE_STEP, 101, _PRICE_STEP) / 100
# An owner's cost varies by this share from round to round, as tariffs and batteries do.
_COST_NOISE = 0.2
_OPENING_COST = 0.05


class Rounds(NamedTuple):
    bought: Array
    spent: Array


class State(NamedTuple):
    """Where each of many plays stands, after the same number of rounds."""

    done: int
    bought: Array
    progress: Array


Operator = Callable[[State], Levels]


def best_response(price: Array, cost: Array, quality: Array) -> NDArray[np.bool_]:
    return price * quality >= cost


@dataclass(frozen=True, eq=False)
class Game:
    curve: Curve
    rounds: int
    min_updates: int
    # For each owner.
    qualities: Array
    costs: Array
    # What a model with no loss would be worth, in rewards.
    worth: float

    def draw_costs(self, plays: int, rng: np.random.Generator) -> Array:
        return self.costs * rng.lognormal(0, _COST_NOISE, (plays, len(self.costs)))

    def hold(self, levels: Levels, owners: Owners, rng: np.random.Generator) -> Rounds:
        """A round with too few takers is void, and is held again at a higher price."""
        levels, bought = levels.copy(), np.zeros(len(levels))
        opened, pending = np.zeros(len(levels)), np.arange(len(levels))
        while len(pending):
            costs = self.draw_costs(len(pending), rng)
            prices, _, qualities = np.broadcast_arrays(
                PRICES[levels[pending], None], costs, self.qualities
            )
            working = owners(prices, costs, qualities)
            counts = working.sum(axis=1) >= self.min_updates
            opened[pending] += 1
            bought[pending] = (working * qualities).mean(axis=1) * counts
            pending = pending[~counts & (levels[pending] < len(PRICES) - 1)]
            levels[pending] = np.minimum(levels[pending] + RAISE // _PRICE_STEP, len(PRICES) - 1)
        return Rounds(bought, PRICES[levels] * bought + _OPENING_COST * opened)

    def start(self, plays: int) -> State:
        return State(0, np.zeros(plays), np.zeros(plays))

    def advance(self, state: State, held: Rounds) -> tuple[State, Array]:
        """The next state, and the operator's utility from the round."""
        progress = state.progress + self.curve.step(held.bought)
        gain = self.curve.gain(progress) - self.curve.gain(state.progress)
        after = State(state.done + 1, state.bought + held.bought, progress)
        return after, self.worth * gain - held.spent


class Market:
    """Rounds held at each price with given owners. They do not depend on the model's state."""

    def __init__(self, game: Game, owners: Owners, rng: np.random.Generator, samples: int) -> None:
        held = [game.hold(np.full(samples, level), owners, rng) for level in range(len(PRICES))]
        self.game, self._rng = game, rng
        self.rounds = Rounds(*map(np.stack, zip(*held, strict=True)))

    def draw(self, levels: Levels) -> Rounds:
        drawn = self._rng.integers(self.rounds.bought.shape[1], size=len(levels))
        return Rounds(self.rounds.bought[levels, drawn], self.rounds.spent[levels, drawn])

    def utility(self, operator: Operator, plays: int = 2000) -> float:
        state, total = self.game.start(plays), 0.0
        while state.done < self.game.rounds:
            state, utility = self.game.advance(state, self.draw(operator(state)))
            total += float(utility.mean())
        return total

    def searched(self, *, foresight: bool = True) -> Operator:
        """The best policy, by dynamic programming. Without foresight, the best for each round."""
        game, grid = self.game, np.linspace(0, 1, 150) ** 2 * self.game.rounds
        held = Rounds(*(each[:, :200] for each in self.rounds))
        before = grid[:, None, None]
        after, utility = game.advance(State(0, before, before), held)
        future, best = np.zeros(len(grid)), list[Levels]()
        for _ in range(game.rounds):
            values = (utility + np.interp(after.progress, grid, future)).mean(axis=2)
            future = values.max(axis=1) * foresight
            best.insert(0, values.argmax(axis=1))
        edges = (grid[1:] + grid[:-1]) / 2
        return lambda state: best[state.done][np.searchsorted(edges, state.progress)]
