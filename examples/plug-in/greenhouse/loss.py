"""`train.loss = "cautious"`"""

from torch import Tensor

from fedsense.spec.settings import TrainSettings


def cautious(outputs: Tensor, targets: Tensor, train: TrainSettings) -> Tensor:
    """A forecast that is too warm may cost a crop, so it counts double. Nothing is reduced."""
    errors = outputs - targets
    return errors.square() * (1 + (errors > 0))
