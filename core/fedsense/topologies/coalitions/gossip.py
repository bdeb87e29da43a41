"""A peer's decentralised FedAvg: train, then screen and mix its neighbours' models."""

from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple

import numpy as np

from fedsense.codecs.int16 import Int16
from fedsense.data.examples import Examples
from fedsense.errors import NoUpdateError
from fedsense.learner import Contributor
from fedsense.round.contribution import Contribution
from fedsense.round.filter import defence_filter
from fedsense.round.methods import Methods
from fedsense.round.run import run_round
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.payout.equal import Equal
from fedsense.rules.verdicts import Member
from fedsense.spec.seeds import generator
from fedsense.topologies.coalitions.anchors import Anchor, Attestation, SigningScope, Statement
from fedsense.topologies.coalitions.topology import Coalitions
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
    """A peer is the centre of a star of its own, and runs the ordinary round over it."""

    def __init__(
        self, methods: Methods, examples: Examples, contributor: Contributor, signer: Signer
    ) -> None:
        definition = methods.definition
        problem = Problem(definition.settings, definition.data_schema)
        rng = generator(definition.seed, "reference", signer.address)
        sample = examples.take(problem.kind.draw(examples, _REFERENCE_ROWS, rng)).compact()
        with_own = definition.model_copy(update={"has_reference": True})
        own_filter = defence_filter(with_own, Coalitions.rules_out)
        self._methods = replace(methods, filter=own_filter, payout=Equal(), min_updates=1)
        self._reference = Evaluator(problem, sample)
        self._contributor, self._signer, self._scope = contributor, signer, SigningScope(definition)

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
        state: ServerState,
        number: int,
        own: Message,
        heard: Mapping[str, Message],
        previous: Anchor | None,
    ) -> tuple[ServerState, Anchor]:
        """Each model counts as the update that would lead to it, and all weigh the same."""
        everyone = {**heard, self._signer.address: own}
        contributions = [
            Contribution(
                [Member(address=who, rows=1)], Int16().quantise(_difference(state.model, model))
            )
            for who, (_, model) in everyone.items()
        ]
        inputs = RoundInputs(
            Participation(selected=sorted(everyone)), contributions, self._reference
        )
        outcome, after, _ = run_round(self._methods, state, inputs)
        anchor = Anchor(
            round=number,
            sent=own.statement,
            heard=tuple(
                Attestation(statement=heard[verdict.name].statement, reason=verdict.reason)
                for verdict in outcome.decision.verdicts
                if verdict.name in heard
            ),
            mixed=sha256(after.model.content).hexdigest(),
            previous=previous and previous.digest,
        )
        return after, anchor


def _difference(start: Model, end: Model) -> Floats:
    return {name: values - start.floats[name] for name, values in end.floats.items()}
