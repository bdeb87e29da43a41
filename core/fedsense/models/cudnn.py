"""Running a module on a GPU, with cuDNN only where it is safe and exact enough."""

import threading
from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor, nn
from torch.func import functional_call

Forward = Callable[[Tensor], Tensor]

_ALIGNMENT = 16
# Whether to use cuDNN is one switch for the whole process.
_SWITCH = threading.Lock()


def gpu_forward(module: nn.Module) -> Forward:
    """cuDNN's recurrent layers do for training, but are too rough for figures that are audited."""
    forward = aligned(module)
    is_recurrent = any(isinstance(layer, nn.RNNBase) for layer in module.modules())

    def run(inputs: Tensor) -> Tensor:
        with _SWITCH:
            usual = torch.backends.cudnn.enabled
            torch.backends.cudnn.enabled = usual and (module.training or not is_recurrent)
            try:
                return forward(inputs)
            finally:
                torch.backends.cudnn.enabled = usual

    return run


def aligned(module: nn.Module) -> Forward:
    """cuDNN crashes on a tensor at an odd address, as within a flat tensor, so it gets a copy."""
    askew = {
        name: tensor
        for path, layer in module.named_modules()
        # torch copies a recurrent layer's weights by itself, and dense layers do without cuDNN.
        if not isinstance(layer, nn.RNNBase | nn.Linear)
        for name, tensor in chain(
            layer.named_parameters(path, recurse=False), layer.named_buffers(path, recurse=False)
        )
        if tensor.is_floating_point() and tensor.data_ptr() % _ALIGNMENT
    }
    statistics = askew.keys() & dict(module.named_buffers()).keys()

    def forward(inputs: Tensor) -> Tensor:
        copies = {name: tensor.clone() for name, tensor in askew.items()}
        outputs: Tensor = functional_call(module, copies, (inputs,))
        with torch.no_grad():
            for name in statistics:
                askew[name].copy_(copies[name])
        return outputs

    return forward if askew else module
