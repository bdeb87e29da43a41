"""Two ways to solve an update for the inputs behind it. Each returns guesses, one to a row."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.data.examples import Examples
from fedsense.models.network import Network
from fedsense.training.problem import Problem
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats

Matrix = NDArray[Any]

# For the inputs, and for their pulls.
_RATES = (0.1, 0.3)
_TINY = 1e-20
# Guesses for each example. With some to spare, the search sticks less often.
_SPARE = 2
_HISTORY = 30


def divide_by_bias(network: Network, change: Matrix, size: int) -> Matrix:
    """A dense unit's weights move by its input times what its bias moves by. So one that only
    one example excites gives that example exactly. No guess unless the first layer is dense."""
    layer = network.layers()[0]
    if layer.bias is None or layer.columns != size:
        return np.empty((0, size))
    rows, moved = change[layer.span].reshape(layer.rows, -1), change[layer.bias].astype(np.float64)
    guesses: Matrix = rows / np.where(moved, moved, np.inf)[:, None]
    return guesses


def match_gradients(
    problem: Problem,
    at: Floats,
    change: Matrix,
    held: Examples,
    iterations: int,
    *,
    as_series: bool,
) -> Matrix:
    """Optimises inputs, and how hard each pulls on the outputs, until their gradient at a model is
    the change (Haim et al., 2022). Free pulls also fit many steps of any size.

    Of `held` it is told the number, and `as_series`, how the windows overlap.
    """
    network = problem.network()
    network.load(at)
    network.train()
    _soften(network.module)
    spans, draw = network.spans[WEIGHTS], torch.Generator().manual_seed(0)
    shared = {name: it for name, it in network.module.named_parameters() if name in spans}

    rows = held.compact().starts[:, None] + np.arange(held.window)
    if not as_series:
        rows = np.arange(min(_SPARE, len(held)) * rows.size).reshape(-1, held.window)
    places = torch.from_numpy(rows.flatten())
    readings = torch.randn(rows.max() + 1, held.readings.shape[1], generator=draw)
    pulls = torch.randn(len(rows), problem.kind.outputs, generator=draw)

    def windows() -> Tensor:
        return readings.index_select(0, places).view(*rows.shape, -1)

    def gradients() -> tuple[Tensor, ...]:
        pulled = (network.run(windows()) * pulls).sum()
        return torch.autograd.grad(pulled, list(shared.values()), create_graph=True)

    # Its LSTM has no second derivative.
    with torch.backends.mkldnn.flags(problem.settings.model.type != "lstm", allow_tf32=None):
        # The learning rate is taken out, so that the right pulls are about 1.
        scale = float(nn.utils.get_total_norm(gradients()).detach()) / max(
            float(np.linalg.norm(change)), _TINY
        )
        wanted = [scale * torch.tensor(change[spans[at]]).view_as(it) for at, it in shared.items()]
        emphases = [_emphasis(each) for each in wanted]
        unknowns = [readings.mul_(0.3).requires_grad_(), pulls.mul_(0.1).requires_grad_()]
        # The head's bias shows what the pulls add up to.
        head = network.layers()[-1]
        if head.bias and head.rows == pulls.shape[1]:
            pulls.data += scale * torch.tensor(change[head.bias]) / len(pulls) - pulls.data.mean(0)
        groups = [{"params": it, "lr": lr} for it, lr in zip(unknowns, _RATES, strict=True)]
        optimizer = torch.optim.Adam(groups, betas=(0.9, 0.99))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, iterations)

        def mismatch() -> Tensor:
            parts = zip(gradients(), wanted, emphases, strict=True)
            errors = [((found - goal) * by).square().sum() for found, goal, by in parts]
            optimizer.zero_grad()
            torch.autograd.backward(total := torch.stack(errors).sum(), inputs=unknowns)
            return total.detach()

        for _ in range(iterations):
            mismatch()
            optimizer.step()
            schedule.step()
        guesses = [windows().detach()]
        # A recurrent layer's early steps weigh little, and only a second-order search finds them.
        polish = torch.optim.LBFGS(
            unknowns,
            max_iter=iterations,
            history_size=_HISTORY,
            tolerance_change=0,
            line_search_fn="strong_wolfe",
        )
        polish.step(mismatch)  # type: ignore[no-untyped-call]
    return torch.cat([*guesses, windows().detach()]).flatten(1).double().numpy()


def _emphasis(wanted: Tensor) -> Tensor:
    """Units count about alike, and a tensor by its size. One that was withheld says nothing."""
    rows = wanted.reshape(len(wanted) if wanted.ndim > 1 else 1, -1)
    lengths = rows.norm(dim=1, keepdim=True)
    by: Tensor = (lengths > 0) / (lengths + 0.3 * lengths.square().mean().sqrt() + _TINY)
    by *= rows.numel() ** 0.25 / (by * rows).norm().clamp(min=_TINY)
    return by.expand_as(rows).reshape(wanted.shape)


def _soften(module: nn.Module) -> None:
    for layer in module.modules():
        if isinstance(layer, nn.ReLU):
            layer.forward = _Relu.apply  # type: ignore[method-assign]
        elif isinstance(layer, nn.MaxPool2d) and layer.stride == layer.kernel_size:
            size = np.broadcast_to(layer.kernel_size, 2).tolist()
            layer.forward = partial(_MaxPool.apply, size)  # type: ignore[method-assign]


class _Relu(torch.autograd.Function):
    """The same values and gradients, but the search can feel which units are about to switch."""

    @staticmethod
    def forward(context: Any, inputs: Tensor) -> Tensor:
        context.save_for_backward(inputs)
        return inputs.relu()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        inputs: Tensor = context.saved_tensors[0]
        soft = torch.sigmoid(4 * inputs / inputs.detach().std().clamp(min=1e-9))
        return gradient * ((inputs > 0) + soft - soft.detach())


class _MaxPool(torch.autograd.Function):
    """Likewise, for which input is about to be the largest."""

    @staticmethod
    def forward(context: Any, size: list[int], inputs: Tensor) -> Tensor:
        context.size, context.largest = size, nn.functional.max_pool2d(inputs, size, ceil_mode=True)
        context.save_for_backward(inputs)
        largest: Tensor = context.largest.clone()
        return largest

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        inputs, size = context.saved_tensors[0], context.size

        def spread(pooled: Tensor) -> Tensor:
            full = pooled.repeat_interleave(size[0], dim=2).repeat_interleave(size[1], dim=3)
            return full[..., : inputs.shape[2], : inputs.shape[3]]

        gaps = inputs - spread(context.largest)
        odds = (4 * gaps / inputs.detach().std().clamp(min=1e-9)).exp()
        totals = nn.functional.avg_pool2d(odds, size, ceil_mode=True, divisor_override=1)
        soft = odds / spread(totals)
        return None, spread(gradient) * ((gaps == 0) + soft - soft.detach())
