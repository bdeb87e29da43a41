"""Sums of gradients in which each example counts up to a bound. Opacus measures the examples."""

import warnings
from collections.abc import Callable

import torch
from opacus import GradSampleModuleFastGradientClipping
from opacus.validators import ModuleValidator
from torch import Tensor, nn

from fedsense.errors import BadInputError
from fedsense.models.network import Network

# From a batch's outputs and targets, each example's loss.
Losses = Callable[[Tensor, Tensor], Tensor]

# Torch remarks that the first layer's inputs need no gradient, on every hook that Opacus sets.
warnings.filterwarnings("ignore", "Full backward hook is firing when gradients are computed")


def separable(module: nn.Module) -> nn.Module:
    """With Opacus's recurrent layers in place of torch's. They keep their parameters' names."""
    if next(module.buffers(), None) is not None or any(
        isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in module.modules()
    ):
        raise BadInputError(
            "this model has batch norm or other buffers, which carry examples past the noise. "
            "For differential privacy, use group norm or layer norm"
        )
    fixed: nn.Module = ModuleValidator.fix(module.train())
    return fixed


class ClippedGradients:
    """Two passes: one for each example's norm, and one with its loss scaled to fit the bound.

    No example's gradient of a dense layer is ever held, so memory is near that of plain training.
    """

    def __init__(self, network: Network, losses: Losses, bound: float) -> None:
        """The network's module must be `separable`."""
        self._network, self._losses = network, losses
        self._hooks = GradSampleModuleFastGradientClipping(
            network.module, loss_reduction="sum", max_grad_norm=bound
        )
        self._hooks.disable_hooks()

    def add(self, inputs: Tensor, targets: Tensor) -> None:
        """To the network's gradient."""
        if not len(inputs):
            return
        losses, norms = self._measured(inputs, targets)
        if (sound := norms.isfinite()).all():
            torch.autograd.backward(losses, self._hooks.get_clipping_coef().cpu())
        else:
            # Or else one wild reading would show, by spoiling the whole update.
            self.add(inputs[sound], targets[sound])

    def vet(self, inputs: Tensor, targets: Tensor) -> None:
        """Refuses a model that mixes examples, or uses weights where Opacus does not see them."""
        refusal = "differential privacy needs each example's own gradient, and this model"
        try:
            norms = self._measured(inputs, targets)[1]
            alone = [self._norm(*pair) for pair in zip(inputs, targets, strict=True)]
        except (AttributeError, NotImplementedError, RuntimeError, TypeError, ValueError) as error:
            raise BadInputError(f"{refusal} has a layer that Opacus fails on: {error}") from None
        if not torch.allclose(norms, torch.stack(alone), rtol=1e-3, atol=1e-6):
            raise BadInputError(f"{refusal} mixes the examples of a batch, or shares weights")

    def _measured(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        self._hooks.enable_hooks()
        try:
            losses = self._losses(self._network.run(inputs), targets)
            torch.autograd.grad(losses.sum(), self._hooks.trainable_parameters, retain_graph=True)
        finally:
            self._hooks.disable_hooks()
        return losses, self._hooks.get_norm_sample().cpu()

    def _norm(self, example: Tensor, target: Tensor) -> Tensor:
        loss = self._losses(self._network.run(example[None]), target[None]).sum()
        gradients = torch.autograd.grad(loss, self._hooks.trainable_parameters)
        return torch.nn.utils.get_total_norm(gradients).cpu()
