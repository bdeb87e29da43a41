"""A torch module whose state lives in one flat tensor for each section of the wire format."""

from collections import defaultdict

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.wire.layout import BUFFERS, COUNTERS, WEIGHTS, Layer
from fedsense.wire.model import Floats


def state_by_section(module: nn.Module) -> dict[str, dict[str, Tensor]]:
    """Tensors are in order of name, so the order in which a module declares them is no matter."""
    sections: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, parameter in sorted(module.named_parameters()):
        sections[WEIGHTS][name] = parameter
    saved = module.state_dict()
    for name, buffer in sorted(module.named_buffers()):
        if name in saved:
            sections[BUFFERS if buffer.is_floating_point() else COUNTERS][name] = buffer
    return dict(sections)


class Network:
    """Loading a model or stepping an optimiser is then one operation, whatever the module."""

    def __init__(self, module: nn.Module, device: torch.device | str = "cpu") -> None:
        self.module, self._device = module.to(device), device
        self._flat: dict[str, Tensor] = {}
        # Where each named tensor lies in its section.
        self.spans: dict[str, dict[str, slice]] = defaultdict(dict)
        for section, tensors in state_by_section(module).items():
            flat = torch.cat([tensor.detach().reshape(-1) for tensor in tensors.values()])
            start = 0
            for name, tensor in tensors.items():
                span = self.spans[section][name] = slice(start, start + tensor.numel())
                tensor.data = flat[span].view(tensor.shape)
                start = span.stop
            self._flat[section] = flat

    def run(self, inputs: Tensor) -> Tensor:
        """Inputs and outputs are on the CPU, wherever the module is."""
        outputs: Tensor = self.module(inputs.to(self._device))
        return outputs.cpu()

    def load(self, floats: Floats) -> None:
        for section, values in floats.items():
            self._flat[section].copy_(torch.from_numpy(values))

    def floats(self) -> Floats:
        return {name: flat.cpu().numpy().astype(np.float32) for name, flat in self._flat.items()}

    def trainable(self) -> Tensor:
        """The flat weights, with a flat gradient that every backward pass adds to."""
        weights = self._flat[WEIGHTS]
        gradient = weights.grad = torch.zeros_like(weights)
        for name, parameter in self.module.named_parameters():
            parameter.grad = gradient[self.spans[WEIGHTS][name]].view(parameter.shape)
        return weights

    def first_layer(self) -> Layer | None:
        for name, parameter in self.module.named_parameters():
            if parameter.ndim > 1 and parameter.numel():
                return Layer(self.spans[WEIGHTS][name], len(parameter), parameter[0].numel())
        return None

    def variances(self) -> NDArray[np.bool_]:
        """Which coordinates of the buffers must never be negative."""
        mask = np.zeros(len(self._flat.get(BUFFERS, ())), np.bool_)
        for name, span in self.spans[BUFFERS].items():
            mask[span] = name.endswith("running_var")
        return mask
