"""A participant's work in a round: train on its own examples, and encode the change."""

from functools import partial
from typing import Protocol

import numpy as np

from fedsense.codecs import CODECS
from fedsense.data.examples import Examples
from fedsense.errors import NoUpdateError
from fedsense.privacy.floor import floor_of
from fedsense.privacy.floor_training import FloorTraining
from fedsense.privacy.modes import mode_of
from fedsense.spec.published import TaskDefinition
from fedsense.training.evidence import evidence_of
from fedsense.training.local_trainer import LocalTrainer
from fedsense.training.problem import Problem
from fedsense.wire.layout import EVIDENCE
from fedsense.wire.model import Floats, Model
from fedsense.wire.update import Update


class DivergedError(NoUpdateError):
    """Training gave numbers that are not finite, so there is no update to send."""


class Contributor(Protocol):
    @property
    def rows(self) -> int: ...

    def update(self, base: Model, round_number: int) -> Update: ...


class Route:
    """Which model a learner trains, and what its update says of that. Topologies may differ."""

    def start_from(self, given: Model) -> Model:
        return given

    def noted(self, update: Update) -> Update:
        return update


class Learner(LocalTrainer):
    def __init__(
        self,
        definition: TaskDefinition,
        examples: Examples,
        address: str,
        counted: int | None = None,
    ) -> None:
        """`counted` is the rows that it has already published in a task with local privacy."""
        problem = Problem(definition.settings, definition.data_schema, definition.rules_version)
        self.floor = floor_of(definition)
        self._evidence_sections = [name for name in EVIDENCE if name in definition.sizes]
        super().__init__(problem, examples, (definition.seed, "batches", address))
        self._encoder = definition.method(CODECS).encoder()
        self.address, self.route = address, Route()
        self._dp = mode_of(definition).client(problem, self.network, len(examples), counted)
        self.hooks.append(self._dp.prepare)

    @property
    def rows(self) -> int:
        return self._dp.rows(super().rows)

    def use(self, examples: Examples) -> None:
        super().use(examples)
        self.evidence = evidence_of(self.problem, examples, self._evidence_sections)
        self._evidence_rows = len(examples)
        self.floor_training = FloorTraining(self.floor, examples) if self.floor else None

    def take_up(self, examples: Examples) -> None:
        """Goes on with data that has changed. New examples wait until enough have come."""
        if not (self.floor and self.floor_training):
            self.use(examples)
            return
        known, before = self.floor_training.identities, (self.evidence, self._evidence_rows)
        self.use(self.floor.without_few_new(examples, known) or self.examples)
        # A logger may drop its oldest reading each round, which new evidence would trace.
        if self.floor.has_lost_few(self.examples, known, before[1]):
            self.evidence, self._evidence_rows = before

    def change(self, base: Model, round_number: int) -> Floats:
        train = partial(self._trained, self.route.start_from(base), round_number)
        if self.floor_training:
            train = partial(self.floor_training.change, self.network, train)
        return self._dp.change(base, train) | self.evidence

    def update(self, base: Model, round_number: int) -> Update:
        return self.encode(self.change(base, round_number))

    def encode(self, change: Floats) -> Update:
        """Rounds a change, and carries what the weights lost into the next one."""
        if not all(np.isfinite(values).all() for values in change.values()):
            raise DivergedError("training diverged: train.lr is too high for these readings")
        return self.route.noted(self._encoder.encode(change))
