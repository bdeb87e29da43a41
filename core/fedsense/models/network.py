"""A torch module whose state lives in one flat tensor for each section of the wire format."""

from collections import defaultdict
from collections.abc import Container

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.models.cudnn import gpu_forward
from fedsense.wire.layout import BACKBONE, BUFFERS, COUNTERS, WEIGHTS, Layer
from fedsense.wire.model import Floats


def state_by_section(
    module: nn.Module, head: Container[str] | None = None
) -> dict[str, dict[str, Tensor]]:
    """Tensors are in order of name, so the order in which a module declares them is no matter.

    `head` names the tensors that are shared, unless all are.
    """
    sections: dict[str, dict[str, Tensor]] = defaultdict(dict)

    def place(section: str, name: str, tensor: Tensor) -> None:
        sections[section if head is None or name in head else BACKBONE[section]][name] = tensor

    for name, parameter in sorted(module.named_parameters()):
        place(WEIGHTS, name, parameter)
    saved = module.state_dict()
    for name, buffer in sorted(module.named_buffers()):
        if name in saved:
            place(BUFFERS if buffer.is_floating_point() else COUNTERS, name, buffer)
    return dict(sections)


def named_state(module: nn.Module) -> dict[str, Tensor]:
    """The module's own tensors, of all sections."""
    return {name: it for each in state_by_section(module).values() for name, it in each.items()}


class Network:
    """Loading a model or stepping an optimiser is then one operation, whatever the module."""

    def __init__(
        self,
        module: nn.Module,
        device: torch.device | str = "cpu",
        head: Container[str] | None = None,
        *,
        frozen: bool = False,
    ) -> None:
        """With `frozen`, training leaves alone whatever is not in `head`."""
        self.module, self._device = module.to(device), device
        self._flat: dict[str, Tensor] = {}
        # Where each named tensor lies in its section.
        self.spans: dict[str, dict[str, slice]] = defaultdict(dict)
        state = state_by_section(module, head)
        for section, tensors in state.items():
            self._flat[section] = torch.cat([it.detach().reshape(-1) for it in tensors.values()])
        self._weights = self._flat[WEIGHTS]
        self._trained = [*state[WEIGHTS].values()]
        backbone = state.get(BACKBONE[WEIGHTS], {}).values()
        if frozen:
            for parameter in backbone:
                parameter.requires_grad = False
        elif backbone:
            self._trained += backbone
            self._weights = self._join(WEIGHTS, BACKBONE[WEIGHTS])
        # A layer in training would move its running statistics, gradient or no gradient.
        still = state.get(BACKBONE[BUFFERS], ()) if frozen else ()
        self._still = [module.get_submodule(name.rpartition(".")[0]) for name in still]
        for section, tensors in state.items():
            flat, start = self._flat[section], 0
            for name, tensor in tensors.items():
                span = self.spans[section][name] = slice(start, start + tensor.numel())
                tensor.data = flat[span].view(tensor.shape)
                start = span.stop
        self._forward = gpu_forward(module) if self._weights.is_cuda else module

    def _join(self, first: str, second: str) -> Tensor:
        """Lays two sections end to end, so that one optimiser can step both."""
        whole, cut = torch.cat([self._flat[first], self._flat[second]]), len(self._flat[first])
        self._flat[first], self._flat[second] = whole[:cut], whole[cut:]
        return whole

    def train(self) -> None:
        self.module.train()
        for layer in self._still:
            layer.training = False

    def run(self, inputs: Tensor) -> Tensor:
        """Inputs and outputs are on the CPU, wherever the module is."""
        outputs: Tensor = self._forward(inputs.to(self._device))
        return outputs.cpu()

    def load(self, floats: Floats) -> None:
        """Any section that is no part of the module is left out."""
        for section in floats.keys() & self._flat.keys():
            self._flat[section].copy_(torch.from_numpy(floats[section]))

    def flat(self, section: str) -> Tensor:
        return self._flat[section]

    def floats(self) -> Floats:
        return {name: flat.cpu().numpy().astype(np.float32) for name, flat in self._flat.items()}

    def trainable(self) -> Tensor:
        """The flat weights, with a flat gradient that every backward pass adds to."""
        gradient = self._weights.grad = torch.zeros_like(self._weights)
        parts = gradient.split_with_sizes([parameter.numel() for parameter in self._trained])
        for parameter, part in zip(self._trained, parts, strict=True):
            parameter.grad = part.view(parameter.shape)
        return self._weights

    def layers(self) -> list[Layer]:
        """The shared ones, in the order in which the module declares them."""
        spans, shapes = self.spans[WEIGHTS], dict(self.module.named_parameters())
        layers = []
        for name, matrix in shapes.items():
            if name in spans and matrix.ndim > 1 and matrix.numel():
                bias = "bias".join(name.rsplit("weight", 1))
                fits = bias in spans and shapes[bias].shape == matrix.shape[:1]
                span = spans[bias] if fits else None
                layers.append(Layer(spans[name], len(matrix), matrix[0].numel(), span))
        return layers

    def first_layer(self) -> Layer | None:
        """The first with enough inputs to show a pattern. Past the very first, it has no bias, as
        that tells nothing of the readings."""
        layers = self.layers()
        wide = next((layer for layer in layers if layer.columns > 2), None)
        return wide._replace(bias=None) if wide and wide != layers[0] else wide

    def variances(self) -> NDArray[np.bool_]:
        """Which coordinates of the buffers must never be negative."""
        mask = np.zeros(len(self._flat.get(BUFFERS, ())), np.bool_)
        for name, span in self.spans[BUFFERS].items():
            mask[span] = name.endswith("running_var")
        return mask
