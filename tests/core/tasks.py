"""Tasks small enough to check by hand, and one small enough to learn in a moment."""

import numpy as np

from fedsense.data.examples import Examples
from fedsense.learner import Learner
from fedsense.round.contribution import Contribution
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import Member
from fedsense.spec.published import Scale, Schema, TaskDefinition
from fedsense.spec.settings import TaskSettings
from fedsense.spec.versions import newest_rules
from fedsense.task.draft import draft_task, reference_evaluator
from fedsense.task.methods import load_methods
from fedsense.topologies import topology_of
from fedsense.wire.model import Model
from fedsense.wire.update import Section, Update

# The default filter of rules version 1, as a new task chooses it.
VERSION_1 = {"name": "version-1"}


def address(number):
    return f"0x{number + 1:040x}"


def settings(**changes):
    data = {"features": ["a", "b"], "target": "y", "window": 4}
    table = {"name": "test", "kind": "classify", "min_updates": 1, "data": data}
    return TaskSettings.parse(table | changes)


def update(weights, exponent=0, **others):
    sections = {name: Section(np.array(values, np.int16), 0) for name, values in others.items()}
    return Update({"weights": Section(np.array(weights, np.int16), exponent)} | sections)


def contributions(updates, rows=None):
    return [
        Contribution([Member(address=address(at), rows=count)], each)
        for at, (each, count) in enumerate(zip(updates, rows or [10] * len(updates), strict=True))
    ]


def bare_methods(size=2, defence="none", has_reference=False, **changes):
    """A task whose model is `size` numbers that nobody runs."""
    chosen = {"name": defence} if isinstance(defence, str) else defence
    definition = TaskDefinition(
        settings=settings(defence=chosen, **changes),
        seed=1,
        rules_version=newest_rules(),
        data_schema=Schema(shape=(4, 2), inputs=Scale(centre=(0,), spread=(1,))),
        sizes={"weights": size},
        has_reference=has_reference,
    )
    return load_methods(definition)


def run_on(methods, given, state=None, reference=None):
    """One round, to which all who were selected delivered. Gives its decision and the new state."""
    sizes = methods.definition.sizes
    state = state or ServerState(
        Model({name: np.zeros(size, np.int32) for name, size in sizes.items()})
    )
    selected = [member.address for each in given for member in each.members]
    inputs = RoundInputs(Participation(selected=selected), given, reference)
    outcome, state, _ = topology_of(methods.definition).run_round(methods, state, inputs)
    return outcome.decision, state


def weights(state):
    return state.model.sections["weights"].tolist()


def reasons(decision):
    return [verdict.reason for verdict in decision.verdicts]


def pay(decision):
    return [sum(verdict.pay) for verdict in decision.verdicts]


def readings(seed, count=200, flipped=0.0):
    """Windows labelled by whether their first feature is above zero on the whole."""
    rng = np.random.default_rng(seed)
    windows = rng.normal(size=(count, 4, 2)).astype(np.float32)
    high = (windows[:, :, 0].sum(axis=1) > 0) ^ (rng.random(count) < flipped)
    return Examples(windows.reshape(-1, 2), np.arange(count) * 4, 4, np.where(high, "high", "low"))


class LearningTask:
    def __init__(self, **changes):
        defaults = {"model": {"hidden": [8]}, "train": {"lr": 0.02, "steps": 10}}
        draft = draft_task(settings(**defaults | changes), readings(1000), seed=1)
        self.methods, self.state = load_methods(draft.definition), ServerState(draft.model)
        self.reference = reference_evaluator(draft.definition, draft.reference)

    def updates(self, flipped):
        """One from each participant, who has this share of its labels wrong."""
        definition = self.methods.definition
        learners = [
            Learner(definition, readings(at, flipped=share), address(at))
            for at, share in enumerate(flipped)
        ]
        return [learner.update(self.state.model, 1) for learner in learners]

    def attempt(self, given):
        return run_on(self.methods, given, self.state, self.reference)

    def advance(self, flipped):
        decision, self.state = self.attempt(contributions(self.updates(flipped)))
        return decision

    def accuracy(self):
        return self.reference.score(self.state.model.floats)
