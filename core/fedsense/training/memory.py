"""A model with few parameters can still put out more values than any machine holds."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

from fedsense.limits import LIMITS

# A layer's output, and the next layer's.
_BYTES_PER_OUTPUT = 8


@contextmanager
def bounded_outputs(module: nn.Module) -> Iterator[None]:
    """Meanwhile, a layer whose output would be past the limit is refused before it runs."""
    with ExitStack() as hooks:
        for layer in module.modules():
            hooks.enter_context(layer.register_forward_pre_hook(_check))
        yield


def _check(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    match layer:
        case nn.Linear():
            widening = layer.out_features / layer.in_features
        case nn.Conv2d():
            widening = layer.out_channels / layer.in_channels
        case nn.RNNBase():
            widening = 4 * layer.hidden_size / layer.input_size  # with its gates
        case _:
            return
    if inputs and isinstance(inputs[0], Tensor):
        needed = int(_BYTES_PER_OUTPUT * widening * inputs[0].numel())
        LIMITS.enforce("training_bytes", needed, "the memory that one layer of this model takes")
