"""A peer's decentralised FedAvg: train, then screen and mix its neighbours' models."""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from fedsense.codecs.int16 import Int16
from fedsense.data.examples import Examples
from fedsense.errors import NoUpdateError
from fedsense.learner import Contributor
from fedsense.round.contribution import Contribution
from fedsense.round.methods import Methods
from fedsense.round.run import Round, ServerState
from fedsense.rules.verdicts import Member
from fedsense.spec.published import Blueprint
from fedsense.spec.seeds import generator
from fedsense.spec.settings import PayoutChoice, TopologyChoice
from fedsense.topologies.coalitions.anchors import Anchor, Scope, Statement, Testimony
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.model import Floats, Model
from fedsense.wire.signatures import Signer

# Its own examples on which a peer tries its neighbours' models.
_REFERENCE_ROWS = 500


class Message(NamedTuple):
    statement: Statement
    model: Model


class Mixer:
    """A peer is the centre of a star of its own, and plays the ordinary round over it."""

    def __init__(
        self, blueprint: Blueprint, examples: Examples, contributor: Contributor, signer: Signer
    ) -> None:
        plain = {"topology": TopologyChoice(), "payout": PayoutChoice(name="equal")}
        settings = blueprint.settings.model_copy(update=plain | {"min_updates": 1})
        own = blueprint.model_copy(update={"settings": settings, "has_reference": True})
        problem = Problem(settings, blueprint.data_schema)
        rng = generator(blueprint.seed, "reference", signer.address)
        sample = examples.take(problem.kind.draw(examples, _REFERENCE_ROWS, rng)).compact()
        self._methods, self._reference = Methods(own), Evaluator(problem, sample)
        self._contributor, self._signer, self._scope = contributor, signer, Scope(blueprint)

    def trained(self, base: Model, number: int) -> Model:
        """If training fails it passes on the model that it has, so that nobody waits for it."""
        try:
            update = self._contributor.update(base, number)
        except NoUpdateError:
            return base
        sections = {}
        for name, (values, exponent) in update.sections.items():
            units = base.sections[name] + np.ldexp(values.astype(np.float64), exponent)
            sections[name] = units.clip(-(2**31), 2**31 - 1).astype(np.int32)
        return Model(sections)

    def signed(self, model: Model, number: int) -> Message:
        return Message(Statement.of(self._signer, self._scope, number, model.content), model)

    def mixed(
        self,
        track: ServerState,
        number: int,
        own: Message,
        heard: Mapping[str, Message],
        previous: Anchor | None,
    ) -> tuple[ServerState, Anchor]:
        """Each model counts as the update that would lead to it, and all weigh the same."""
        everyone = {**heard, self._signer.address: own}
        contributions = [
            Contribution([Member(address=who, rows=1)], Int16().quantise(_way(track.model, model)))
            for who, (_, model) in everyone.items()
        ]
        closed = Round(self._methods, track, sorted(everyone), contributions, self._reference)
        outcome, after = closed.play()
        anchor = Anchor(
            round=number,
            sent=own.statement,
            heard=tuple(
                Testimony(statement=heard[verdict.name].statement, reason=verdict.reason)
                for verdict in outcome.decision.verdicts
                if verdict.name in heard
            ),
            mixed=sha256(after.model.content).hexdigest(),
            previous=previous and previous.digest,
        )
        return after, anchor


def _way(start: Model, end: Model) -> Floats:
    return {name: values - start.floats[name] for name, values in end.floats.items()}
