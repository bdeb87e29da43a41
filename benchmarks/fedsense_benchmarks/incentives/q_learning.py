"""Deep Q-learning for both sides at once. Neither knows the other's utility."""

from copy import deepcopy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.rules.integers import ONE
from fedsense.rules.payout.learned import Learned
from fedsense.spec.seeds import generator
from fedsense_benchmarks.incentives.price_game import PRICES, Game, Levels, Operator, State
from fedsense_benchmarks.incentives.value_curve import Array

_HIDDEN, _BATCH, _MEMORY, _RATE = 64, 256, 30_000, 3e-3
_PLAYS = 16
_STEPS_PER_TARGET = 20
_LEAST_CHANCE = 0.1
_OWNERS_DISCOUNT = 0.5
_MOST_ROWS, _COLUMNS = 40, 10


class QLearner:
    """Duelling double DQN, with a replay memory and a target network."""

    def __init__(self, inputs: int, actions: int, rng: np.random.Generator) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(rng.integers(2**31)))
            hidden = [nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()]
            self._network = nn.Sequential(*hidden, nn.Linear(_HIDDEN, 1 + actions))
        self._target = deepcopy(self._network)
        self._optimizer = torch.optim.Adam(self._network.parameters(), _RATE, fused=True)
        self._inputs, self._actions, self._rng = inputs, actions, rng
        # A row is a state, the next, an action, its reward and the discount of what follows.
        self._memory = torch.zeros(_MEMORY, 2 * inputs + 3)
        self._stored = self._steps = 0

    @torch.no_grad()
    def act(self, states: Array, chance: float = 0.0) -> Levels:
        best = _values(self._network, torch.from_numpy(states).float()).argmax(-1).numpy()
        by_lot = self._rng.integers(self._actions, size=best.shape)
        return np.where(self._rng.random(best.shape) < chance, by_lot, best)

    def remember(
        self, states: Array, actions: Levels, rewards: Array, following: Array, discount: float
    ) -> None:
        rows = np.column_stack(np.broadcast_arrays(actions.ravel(), rewards.ravel(), discount))
        rows = np.hstack([each.reshape(-1, self._inputs) for each in (states, following)] + [rows])
        rows = rows[:_MEMORY]
        self._memory[(self._stored + np.arange(len(rows))) % _MEMORY] = torch.tensor(rows).float()
        self._stored += len(rows)

    def learn(self, share_left: float) -> None:
        rows = self._memory[self._rng.integers(min(self._stored, _MEMORY), size=_BATCH)]
        states, following = rows[:, : self._inputs], rows[:, self._inputs : -3]
        actions, rewards, discounts = rows[:, -3:].unbind(1)
        with torch.no_grad():
            best = _values(self._network, following).argmax(1, keepdim=True)
            due = rewards + discounts * _values(self._target, following).gather(1, best)[:, 0]
        guessed = _values(self._network, states).gather(1, actions.long()[:, None])[:, 0]
        self._optimizer.param_groups[0]["lr"] = _RATE * share_left
        self._optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(guessed, due))
        self._optimizer.step()
        self._steps += 1
        if self._steps % _STEPS_PER_TARGET == 0:
            self._target.load_state_dict(self._network.state_dict())


def _values(network: nn.Module, states: Tensor) -> Tensor:
    outputs: Tensor = network(states)
    advantages = outputs[..., 1:]
    return outputs[..., :1] + advantages - advantages.mean(-1, keepdim=True)


class Players:
    """The operator sees what a task's reports show. An owner sees the price and its own lot."""

    def __init__(self, game: Game, seed: int) -> None:
        self._game, self._rng = game, generator(seed, "players")
        self._operator = QLearner(3, len(PRICES), self._rng)
        self._owners = QLearner(3, 2, self._rng)

    def train(self, steps: int) -> None:
        game, rng, state = self._game, self._rng, self._game.start(_PLAYS)
        earlier = None
        for step in range(steps):
            chance = max(1 - 2 * step / steps, _LEAST_CHANCE)
            seen = self._operators_view(state.done, state.bought)
            levels = self._operator.act(seen, chance)
            after, utility = game.advance(state, game.hold(levels, self.owners, rng))
            goes_on = after.done < game.rounds
            following = self._operators_view(after.done, after.bought)
            self._operator.remember(seen, levels, utility, following, float(goes_on))
            self._operator.learn(1 - step / steps)
            state = after if goes_on else game.start(_PLAYS)

            # Owners explore beside the round, so that their whims do not mislead the operator.
            price, cost = PRICES[levels, None], game.draw_costs(_PLAYS, rng)
            offers = _owners_view(price, cost, game.qualities)
            if earlier is not None:
                self._owners.remember(*earlier, offers, _OWNERS_DISCOUNT)
                self._owners.learn(1 - step / steps)
            works = self._owners.act(offers, chance)
            earlier = offers, works, works * (price * game.qualities - cost)

    def owners(self, price: Array, cost: Array, quality: Array) -> NDArray[np.bool_]:
        return self._owners.act(_owners_view(price, cost, quality)).astype(np.bool_)

    def rule(self) -> Learned:
        """The operator's network as a table: its choice at the middle of each row and column."""
        rounds = self._game.rounds
        count, policy = min(rounds, _MOST_ROWS), []
        for row in range(count):
            done = (2 * row + 1) * rounds // (2 * count)
            means = (np.arange(_COLUMNS) + 0.5) / _COLUMNS
            levels = self._operator.act(self._operators_view(done, done * means))
            policy.append(tuple(round(100 * price) for price in PRICES[levels]))
        return Learned(policy=tuple(policy))

    def _operators_view(self, done: int, bought: Array) -> Array:
        stage = np.full_like(bought, done / self._game.rounds)
        return np.stack(
            [2 * stage - 1, 2 * np.full_like(bought, 1 / (1 + done)), np.sqrt(bought)], -1
        )


def _owners_view(price: Array, cost: Array, quality: Array) -> Array:
    return np.stack(np.broadcast_arrays(4 * price - 2, 4 * cost - 1.5, 4 * quality - 3), -1)


def by_rule(rule: Learned, rounds: int) -> Operator:
    """The prices that a task with this rule would post."""

    def post(state: State) -> Levels:
        posted = [rule.posted(rounds, state.done, int(each * ONE)) for each in state.bought]
        return np.asarray(np.searchsorted(PRICES, np.array(posted) / 100))

    return post
