"""The three ways to train. Each does the same work in a round, and yields its model after it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fedsense.data.examples import Examples, concatenate
from fedsense.errors import BadInputError
from fedsense.spec.settings import TaskSettings
from fedsense.task.methods import load_methods
from fedsense.task.reference import unpack_reference
from fedsense.training.local_trainer import LocalTrainer
from fedsense.training.personal import with_local_state
from fedsense.training.problem import Problem
from fedsense.wire.model import Floats, Model
from fedsense_lab.drivers import driver_for
from fedsense_lab.fleet import Fleet, Site
from fedsense_lab.simulation import simulate_rounds

# What only a federation has. The other two arms take their defaults.
_OF_FEDERATIONS = ("trainer", "privacy", "topology", "codec")


class Step(NamedTuple):
    model: Floats
    # Sent from and to all participants in this round.
    bytes_up: int = 0
    bytes_down: int = 0
    # By name, where participants go on with models of their own, such as a backbone's.
    own: Mapping[str, Floats] = {}

    def model_of(self, site: Site) -> Floats:
        return self.own.get(site.name, self.model)


def with_rate(fleet: Fleet, lr: float) -> Fleet:
    """A falling rate keeps its shape."""
    train = fleet.draft.definition.settings.train
    final_lr = train.final_lr and train.final_lr * lr / train.lr
    return fleet.with_settings(train=train.model_copy(update={"lr": lr, "final_lr": final_lr}))


def federated(fleet: Fleet) -> Iterator[Step]:
    """Through the task's own rules, with its attackers. A void round's bytes count too."""
    upload, up, down = load_methods(fleet.draft.definition).uploads.upload_bytes, 0, 0
    driver = driver_for(fleet)

    def own_models(model: Model) -> Iterator[tuple[str, Floats]]:
        for site in fleet.active:
            used, kept = driver.model_of(site, model), driver.clients(site).learner_of(site).kept
            if used is not model or kept.keys() & model.sections.keys():
                yield site.name, with_local_state(used, kept)

    for record, model in simulate_rounds(fleet, driver=driver):
        up += upload * sum(len(verdict.members) for verdict in record.decision.verdicts)
        down += len(model.content) * len(record.selected)
        if not record.decision.void:
            yield Step(model.floats, up, down, dict(own_models(model)))
            up = down = 0


def local(fleet: Fleet, site: Site) -> Iterator[Step]:
    return map(Step, _alone(fleet, [site]))


def centralised(fleet: Fleet) -> Iterator[Step]:
    """Everyone uploads their examples first, as 32-bit numbers."""
    up = sum(_bytes(site.train) for site in fleet.active)
    for model in _alone(fleet, fleet.active):
        yield Step(model, up)
        up = 0


def _alone(fleet: Fleet, sites: Sequence[Site]) -> Iterator[Floats]:
    """One learner with the examples of these sites, who takes as many steps as all of them."""
    definition = fleet.draft.definition
    settings = _without_federation(definition.settings)
    if steps := settings.train.steps:
        train = settings.train.model_copy(update={"steps": steps * len(sites)})
        settings = settings.model_copy(update={"train": train})
    examples = concatenate([site.train for site in sites])
    seed = (definition.seed, "batches", " ".join(site.address for site in sites))
    trainer = LocalTrainer(Problem(settings, definition.data_schema), examples, seed)
    if fleet.draft.shared:
        # They are public, so what they teach is no gain of federating.
        trainer.share(unpack_reference(fleet.draft.shared, definition.data_schema))
    model = fleet.draft.model
    for number in range(1, settings.rounds + 1):
        trainer.change(model, number)
        try:
            model = Model.from_floats(trainer.network.floats())
        except BadInputError:  # It diverged.
            return
        yield model.floats


def _without_federation(settings: TaskSettings) -> TaskSettings:
    fields = TaskSettings.model_fields
    return settings.model_copy(update={k: fields[k].default for k in _OF_FEDERATIONS})


def _bytes(examples: Examples) -> int:
    return examples.compact().readings.nbytes + 4 * len(examples)
