"""Optimisers over one flat tensor of weights. Each returns the function that takes a step.

They do without torch's Optimizer classes, whose first use imports its whole compiler.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adam import adam as adam_step

Step = Callable[[], object]


def sgd(weights: Tensor, gradient: Tensor, lr: float) -> Step:
    return lambda: weights.add_(gradient, alpha=-lr)


def momentum(weights: Tensor, gradient: Tensor, lr: float) -> Step:
    """SGD with a heavy ball."""
    velocity = torch.zeros_like(weights)
    return lambda: weights.add_(velocity.mul_(0.9).add_(gradient), alpha=-lr)


def adam(weights: Tensor, gradient: Tensor, lr: float) -> Step:
    means, squares, count = (
        torch.zeros_like(weights),
        torch.zeros_like(weights),
        weights.new_zeros(()),
    )
    return lambda: adam_step(
        [weights], [gradient], [means], [squares], [], [count],
        fused=True, amsgrad=False, maximize=False,
        lr=lr, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0,
    )  # fmt: skip


OPTIMIZERS = {"adam": adam, "sgd": sgd, "momentum": momentum}
