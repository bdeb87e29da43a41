"""Local training on one set of examples, round after round."""

from collections.abc import Callable

import numpy as np

from fedsense.data.examples import Examples, concatenate
from fedsense.spec.seeds import generator
from fedsense.training.device import training_device
from fedsense.training.local_training import Hook, LocalTraining
from fedsense.training.problem import Problem
from fedsense.wire.layout import BACKBONE, CLAIM, WEIGHTS
from fedsense.wire.model import Floats, Model
from fedsense.wire.tensors import Tensors


class LocalTrainer:
    def __init__(
        self,
        problem: Problem,
        examples: Examples,
        seed: tuple[int | str, ...],
        device: str | None = None,
    ) -> None:
        self.problem = problem
        self.network = problem.network(device=device or training_device(problem))
        # Called in turn on each round's training, before the task's own trainer.
        self.hooks: list[Hook] = []
        # Called with the share that is done before each step, and may raise to stop.
        self.on_step: Callable[[float], object] = lambda done: None
        # Whether there is time for another step. Only a trainer that sends partial work asks.
        self.has_time: Callable[[float], bool] = lambda done: True
        # Local state, kept from one round to the next, such as a backbone that is not shared.
        self.kept: Tensors = {}
        self._latest: tuple[int, Tensors] | None = None
        self._method = problem.trainers.pick(problem.settings.trainer)
        self._seed = seed
        # Public examples that `use` adds to the participant's own.
        self.shared: Examples | None = None
        self.use(examples)

    @property
    def rows(self) -> int:
        return len(self.examples)

    def use(self, examples: Examples) -> None:
        """Go on with other examples. All that earlier rounds left is carried over."""
        self.examples = examples
        both = examples if self.shared is None else concatenate([examples, self.shared])
        self.dataset = self.problem.kind.dataset(both)

    def share(self, examples: Examples) -> None:
        self.shared = examples
        self.use(self.examples)

    def change(self, base: Model, round_number: int) -> Floats:
        """What local training does to the model. Repeating a call gives the same change."""
        return self._trained(base, round_number)

    def _trained(self, base: Model, round_number: int, *first: Hook) -> Floats:
        if self._latest is None or self._latest[0] != round_number:
            self._latest = round_number, self.kept
        kept, rng = dict(self._latest[1]), generator(*self._seed, round_number)
        self.network.load(base.floats | kept)
        settings, kind = self.problem.settings, self.problem.kind
        training = LocalTraining(
            settings, kind, self.network, self.dataset, base, round_number, rng, kept
        )
        training.has_time = self.has_time
        for hook in (*first, *self.hooks, self._method.prepare):
            hook(training)
        training.run(self.on_step)

        trained = self.network.floats()
        own = {name: trained.pop(name) for name in BACKBONE.values() if name in trained}
        change = {
            name: trained[name] - before if name in trained else np.zeros_like(before)
            for name, before in base.floats.items()
        }
        if training.claim is not None:
            change[CLAIM] += training.claim - training.usual_claim
        for finish in training.finishers:
            finish(change)
        training.close()
        # A round that diverged must not spoil the next.
        if np.isfinite(change[WEIGHTS].sum()):
            self.kept = kept if settings.sharing == "head" else kept | own
        return change
