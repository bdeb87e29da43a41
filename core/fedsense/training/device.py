"""Where networks are trained and measured: FEDSENSE_DEVICE is auto, cpu or cuda."""

import logging
import os
import warnings
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from fedsense.errors import BadInputError
from fedsense.training.memory import bounded_outputs
from fedsense.training.problem import Problem

log = logging.getLogger(__name__)

CPU, GPU = torch.device("cpu"), torch.device("cuda")

# Multiply-adds in a batch, and in a pass over all examples, from which a GPU was the faster.
_HEAVY_BATCH, _HEAVY_PASS = 10_000_000, 100_000_000

_IS_CUDA_BUILD = torch.version.cuda is not None
# What CUDA's libraries and context take of a process's own memory.
CUDA_KILOBYTES = 1_500_000 if _IS_CUDA_BUILD else 0


def training_device(problem: Problem) -> torch.device:
    batch = problem.settings.train.batch_size
    return chosen_device(lambda: batch * multiply_adds(problem) >= _HEAVY_BATCH)


def measuring_device(problem: Problem, examples: int) -> torch.device:
    return chosen_device(lambda: examples * multiply_adds(problem) >= _HEAVY_PASS)


def chosen_device(is_heavy: Callable[[], bool] = lambda: True) -> torch.device:
    """Never call it in a process that will fork: its children could then not use the GPU."""
    name = os.environ.get("FEDSENSE_DEVICE") or "auto"
    if name not in ("auto", "cpu", "cuda"):
        raise BadInputError(f"FEDSENSE_DEVICE is {name!r}, and must be auto, cpu or cuda")
    if name == "auto":
        # The work is weighed first, as starting CUDA takes longer than a light task's round.
        is_wanted = _IS_CUDA_BUILD and is_heavy() and torch.cuda.is_available()
        return GPU if is_wanted and not _start_gpu() else CPU
    if name == "cpu":
        return CPU
    missing = f"torch {torch.__version__} finds no GPU here"
    if fault := _start_gpu() if torch.cuda.is_available() else missing:
        raise BadInputError(
            f"the device cuda was asked for, and {fault}: set --device or FEDSENSE_DEVICE to auto"
        )
    return GPU


def multiply_adds(problem: Problem) -> int:
    """For one example, in the dense, convolutional and recurrent layers."""
    module, counts = problem.network().module.eval(), []

    def count(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        match layer:
            case nn.Linear() | nn.Conv1d() | nn.Conv2d():
                counts.append(output.numel() * layer.weight[0].numel())
            case nn.RNNBase():
                steps = inputs[0].numel() // layer.input_size
                counts.append(steps * sum(each.numel() for each in layer.parameters()))

    for layer in module.modules():
        layer.register_forward_hook(count)
    with torch.no_grad(), bounded_outputs(module):
        module(torch.zeros(1, *problem.schema.shape))
    return sum(counts)


@cache
def _start_gpu() -> str:
    """What is wrong with it, if anything: torch also lists a GPU that is full, or too old."""
    try:
        torch.ones(1, device=GPU).item()
    except RuntimeError as error:
        fault = f"the GPU cannot be used ({str(error).splitlines()[0]})"
        log.warning(fault)
        return fault
    # TF32 keeps three digits, so an audit on a CPU would not find the same figures.
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    # So that a seed fixes a run, as it does on a CPU.
    torch.backends.cudnn.deterministic = True
    # A network's weights lie in one flat tensor, in the wire's order and not in cuDNN's.
    warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
    # torch's own thread for gradients says this once, and mends it.
    warnings.filterwarnings("ignore", "Attempting to run cuBLAS, but there was no current CUDA")
    return ""
