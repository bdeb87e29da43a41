"""What a round starts from: the state that the last one left, and this one's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import time
from typing import TYPE_CHECKING, Self

from fedsense.round.contribution import Contribution
from fedsense.rules.checks import MethodState
from fedsense.rules.participation import Participation
from fedsense.rules.validation_losses import LossEvaluator, evaluate_locally
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.stopwatch import Stopwatch
from fedsense.wire.encryption import PRIVATE_STATE_PURPOSE, SealingKey, seal
from fedsense.wire.model import Model
from fedsense.wire.tensors import Tensors, pack_tensors, unpack_tensors

if TYPE_CHECKING:
    from fedsense.training.evaluator import Evaluator

PRIVATE_STATE_FORMAT = "fedsense-histories/1"

# What each method remembers in the open, by the method's name. Reports store it as `tallies`.
PublicState = Mapping[str, MethodState]


@dataclass(frozen=True, eq=False)
class ServerState:
    """A model, and all that the methods remember of the rounds that made it."""

    model: Model
    public: PublicState = field(default_factory=dict)
    # What would reveal something of updates. It is stored encrypted, as `histories`.
    private: Tensors = field(default_factory=dict)

    @classmethod
    def opened(
        cls, model: Model, public: PublicState, sealed: bytes | None, key: SealingKey
    ) -> Self:
        if sealed is None:
            return cls(model, public)
        packed = key.open(sealed, PRIVATE_STATE_PURPOSE)
        return cls(model, public, unpack_tensors(packed, PRIVATE_STATE_FORMAT))

    @cached_property
    def packed_private(self) -> bytes | None:
        return pack_tensors(self.private, PRIVATE_STATE_FORMAT) if self.private else None

    def sealed_private(self, task_key: str) -> bytes | None:
        return self.packed_private and seal(self.packed_private, task_key, PRIVATE_STATE_PURPOSE)


@dataclass(frozen=True, eq=False)
class RoundInputs:
    # From the `select` stage, with what those selected declared and how long they took.
    participation: Participation
    # From the `open` stage.
    contributions: Sequence[Contribution]
    # The operator's validation data, if the task has any.
    reference: "Evaluator | None" = None
    # A report's measurements. Floats differ a little between machines, so an audit goes on from
    # these, and compares its own with them within a tolerance.
    recorded: Sequence[MeasuredUpdate] | None = None
    # The platform spreads a large round's validation losses over its workers.
    loss_evaluator: LossEvaluator = evaluate_locally
    stopwatch: Stopwatch = field(default_factory=lambda: Stopwatch(time(), {}))


def copy_state(public_state: PublicState) -> dict[str, MethodState]:
    """A copy that methods may change."""
    return {name: dict(own) for name, own in public_state.items()}


def merge_states(before: PublicState, afters: Sequence[PublicState]) -> dict[str, MethodState]:
    """`before`, with the changes that each of several parts of a round made to it."""
    merged = copy_state(before)
    for after in afters:
        for name, new in after.items():
            old, own = before.get(name, {}), merged.setdefault(name, {})
            own |= {key: value for key, value in new.items() if old.get(key) != value}
            for key in old.keys() - new.keys():
                own.pop(key, None)
    return merged
