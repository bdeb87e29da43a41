"""Sums of gradients in which each example counts up to a bound. Opacus measures the examples."""

import warnings
from collections.abc import Callable

import torch
from opacus import GradSampleModuleFastGradientClipping
from opacus.validators import ModuleValidator
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from fedsense.errors import BadInputError

# From a batch's outputs and targets, each example's loss.
Losses = Callable[[Tensor, Tensor], Tensor]

# Torch remarks that the first layer's inputs need no gradient, on every hook that Opacus sets.
warnings.filterwarnings("ignore", "Full backward hook is firing when gradients are computed")


class ClippedGradients:
    """Two passes: one for each example's norm, and one with its loss scaled to fit the bound.

    No example's gradient of a dense layer is ever held, so memory is near that of plain training.
    """

    def __init__(self, module: nn.Module, losses: Losses, bound: float) -> None:
        # A twin, with Opacus's recurrent layers in place of torch's, and the same weights.
        self._twin, self._losses = ModuleValidator.fix(module).train(), losses
        twins = dict(self._twin.named_parameters())
        self._pairs = [(own, twins[name]) for name, own in module.named_parameters()]
        for own, twin in self._pairs:
            twin.data, twin.requires_grad = own.data, own.requires_grad
        for layer in self._twin.modules():
            if isinstance(layer, nn.Conv2d):
                layer.register_forward_pre_hook(_in_row_order)
        self._device = self._pairs[0][0].device
        self._hooks = GradSampleModuleFastGradientClipping(
            self._twin, loss_reduction="sum", max_grad_norm=bound
        )
        self._hooks.disable_hooks()

    def add(self, inputs: Tensor, targets: Tensor) -> None:
        """To the gradients that the module's parameters already have."""
        if not len(inputs):
            return
        for own, twin in self._pairs:
            twin.grad = own.grad
        losses, norms = self._measured(inputs, targets)
        if (sound := norms.isfinite()).all():
            torch.autograd.backward(losses, self._hooks.get_clipping_coef().cpu())
        else:
            # Or else one wild reading would show, by spoiling the whole update.
            self.add(inputs[sound], targets[sound])

    def measures_truly(self, inputs: Tensor, targets: Tensor) -> bool:
        """Not if the model mixes examples, or uses weights where Opacus does not see them."""
        alone = [self._norm(*pair) for pair in zip(inputs, targets, strict=True)]
        norms = self._measured(inputs, targets)[1]
        return torch.allclose(norms, torch.stack(alone), rtol=1e-3, atol=1e-6)

    def _run(self, inputs: Tensor, targets: Tensor) -> Tensor:
        return self._losses(self._twin(inputs.to(self._device)).cpu(), targets)

    def _measured(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        self._hooks.enable_hooks()
        try:
            losses = self._run(inputs, targets)
            torch.autograd.grad(losses.sum(), self._hooks.trainable_parameters, retain_graph=True)
        finally:
            self._hooks.disable_hooks()
        return losses, self._hooks.get_norm_sample().cpu()

    def _norm(self, example: Tensor, target: Tensor) -> Tensor:
        loss = self._run(example[None], target[None]).sum()
        gradients = torch.autograd.grad(loss, self._hooks.trainable_parameters)
        return torch.nn.utils.get_total_norm(gradients).cpu()


def _in_row_order(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    """Opacus unfolds by strides that it assumes, and gets wrong norms if channels lie last."""
    return inputs[0].clone(memory_format=torch.contiguous_format)


def check_model(module: nn.Module, shape: tuple[int, ...]) -> None:
    """Refuses a model that DP-SGD cannot make private. `shape` is that of an example."""
    layers = module.modules()
    if list(module.buffers()) or any(isinstance(each, _BatchNorm) for each in layers):
        raise BadInputError(
            "this model has batch norm or other buffers, which carry examples past the noise. "
            "For local privacy, use group norm or layer norm"
        )
    refusal = "local privacy needs each example's own gradient, and this model"
    inputs = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    try:
        gradients = ClippedGradients(module, lambda outputs, _: outputs.sin().sum(dim=1), 1)
        is_sound = gradients.measures_truly(inputs, torch.zeros(3))
    except Exception as error:
        raise BadInputError(f"{refusal} has a layer that Opacus fails on: {error}") from None
    if not is_sound:
        raise BadInputError(f"{refusal} mixes the examples of a batch, or shares weights")
