"""A participant's side of fork and merge: training the cluster's model that fits it best."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fedsense.kinds.dataset import Dataset
from fedsense.learner import Learner, Route
from fedsense.training.local_trainer import LocalTrainer
from fedsense.training.local_training import LocalTraining
from fedsense.wire.cluster_models import ClusterModels, GroupChoice, tag_of
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Model
from fedsense.wire.update import Update

# Examples on which each model is tried, and those whose gradients make up the Fisher information.
_TRIED, _FISHER = 512, 32
_MOST_LOSS = 4000.0


class ClusterChoice(Route):
    def __init__(self, learner: Learner, consolidation: float) -> None:
        self._learner, self._consolidation = learner, consolidation
        self._choice: GroupChoice | None = None
        self._anchor: Model | None = None
        learner.hooks.append(self._consolidate)

    def start_from(self, given: Model) -> Model:
        self._choice = self._anchor = None
        if given.annex is None:
            return given
        models = ClusterModels.of(given)
        group, loss = best_fit([each.model for each in models.groups], self._learner)
        self._choice = GroupChoice(group, round(loss * 1e6), tag_of(given))
        if group < models.merged and models.is_apart:
            self._anchor = models.groups[group].model
        return models.model_of(models.cluster_of(group, self._learner.address))

    def noted(self, update: Update) -> Update:
        return self._choice.written_on(update) if self._choice else update

    def _consolidate(self, training: LocalTraining) -> None:
        """Elastic weight consolidation: weights are held to the group's as far as they matter."""
        if self._anchor is None or not self._consolidation:
            return
        training.network.load(self._anchor.floats)
        # Past 1 / lr, a plain step would overshoot the anchor.
        pull = (self._consolidation * _fisher(training)).clamp(max=1 / training.train.lr)
        training.network.load(training.base.floats)
        anchor = torch.from_numpy(self._anchor.floats[WEIGHTS]).to(pull.device)
        training.penalties.append(
            lambda: training.gradient.addcmul_(pull, training.weights - anchor)
        )


def best_fit(models: Sequence[Model], trainer: LocalTrainer) -> tuple[int, float]:
    """Which has the least loss on the trainer's examples, and that loss."""
    losses = [_loss(trainer, model) for model in models]
    return losses.index(min(losses)), min(losses)


def own_choice(given: Model, trainer: LocalTrainer) -> tuple[int, Model]:
    """The group that fits, and its model or the main one, whichever fits better."""
    models = ClusterModels.of(given)
    group, _ = best_fit([each.model for each in models.groups], trainer)
    choices = [models.groups[group].model, models.main]
    return group, choices[best_fit(choices, trainer)[0]]


@torch.no_grad()
def _loss(trainer: LocalTrainer, model: Model) -> float:
    network = trainer.network
    network.load(model.floats)
    network.module.eval()
    dataset, kind = trainer.dataset, trainer.problem.kind
    batches = torch.split(_spread(dataset, _TRIED), trainer.problem.settings.train.batch_size)
    losses = [kind.losses(network.run(dataset.inputs(it)), dataset.targets[it]) for it in batches]
    return float(torch.cat(losses).mean().nan_to_num(_MOST_LOSS).clamp(max=_MOST_LOSS))


def _fisher(training: LocalTraining) -> Tensor:
    """Its empirical diagonal, for the model that is loaded."""
    training.network.module.eval()
    total, examples = torch.zeros_like(training.gradient), _spread(training.dataset, _FISHER)
    for example in torch.split(examples, 1):
        training.backward(example)
        total.addcmul_(training.gradient, training.gradient)
        training.gradient.zero_()
    return total / len(examples)


def _spread(dataset: Dataset, most: int) -> Tensor:
    count = min(most, len(dataset))
    return torch.from_numpy(np.arange(count) * len(dataset) // count)
