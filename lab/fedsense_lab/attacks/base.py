"""What every attack has: its options, what it knows, and the steps that it may change."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt

from fedsense.data.examples import Examples
from fedsense.spec.published import TaskDefinition
from fedsense.wire.model import Model
from fedsense.wire.records import Record
from fedsense.wire.update import Update

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class Role:
    """An attacker's index among the `count` that one entry of `fleet.attackers` names."""

    definition: TaskDefinition
    index: int
    count: int
    rng: np.random.Generator
    # Those of the first of them.
    first_examples: Examples


@dataclass(frozen=True)
class Knowledge:
    """What an attacker knows in a round, as flat changes to the weights. Calls cost training."""

    # Trained on its own examples, after any poisoning.
    own: Callable[[], Vector]
    # The `own` of the first attacker in its group.
    leader: Callable[[], Vector]
    # A row for each honest participant.
    honest: Callable[[], Vector]
    previous: Vector
    rng: np.random.Generator


class Attack(Record):
    """Honest in every way that a subclass leaves alone. Fields are the attack's options."""

    # Gaussian noise of this relative length, which hides that accomplices send the same thing.
    jitter: NonNegativeFloat = 0.0
    # From `from_round`: `wait` honest rounds, then `on` attacking and `off` honest ones in turn.
    wait: NonNegativeInt = 0
    on: PositiveInt = 1
    off: NonNegativeInt = 0
    # Sends only as much of the attack, mixed with honest work, as the default filter lets through.
    rehearse: bool = False
    # Shows its real data to qualify, and poisons only what it trains on. It takes a changed agent.
    hide: bool = False

    def is_active(self, rounds_since_start: int) -> bool:
        since = rounds_since_start - self.wait
        return since >= 0 and since % (self.on + self.off) < self.on

    def poison(self, examples: Examples, role: Role) -> Examples:
        return examples

    def forge(self, knowledge: Knowledge) -> Vector:
        return knowledge.own()

    def disguised(self, knowledge: Knowledge) -> Vector:
        forged = self.forge(knowledge)
        return forged + noise_like(forged, self.jitter, knowledge.rng) if self.jitter else forged

    def tamper(self, update: Update) -> Update:
        return update

    def success(self, model: Model, test: Examples, definition: TaskDefinition) -> float | None:
        """How well the attack's backdoor works on this model, if it plants one."""
        return None


def noise_like(vector: Vector, factor: float, rng: np.random.Generator) -> Vector:
    """Gaussian noise, `factor` times as long as the vector."""
    noise = rng.standard_normal(len(vector), np.float32)
    return noise * np.float32(factor * np.sqrt(np.mean(vector**2)))
