"""Enforces the privacy floor: an update must mix enough examples to show no single one."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedsense.data.examples import Examples, Indices
from fedsense.models.network import Network
from fedsense.privacy.floor import Floor
from fedsense.training.local_training import Hook, LocalTraining
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats

# Steps always differ somewhat in size, so weighted by it, this share of the floor is enough.
_WEIGHTED_SHARE = 0.5
# The most that one example may make up of a unit's change, in squared length.
_LARGEST_SHARE = 0.5
# From this share, the others may cancel or resemble it, so the change itself is compared with it.
_LEADING_SHARE, _LARGEST_COSINE = 1 / 8, 0.9
# Past this many pairs of an example and a unit, examples share their slots.
_MOST_SLOTS = 1 << 24
_MOST_WAITING = 1 << 17


class FloorTraining:
    """Shared examples follow the participant's own in a dataset, and never count."""

    def __init__(self, floor: Floor, own: Examples) -> None:
        self.identities, self._identity = np.unique(floor.identities(own), return_inverse=True)
        self._own, self._distinct = own, len(self.identities)
        # Whoever has fewer than the floor sits out, and does not get this far.
        self._needed = min(floor.examples, self._distinct)

    def change(self, network: Network, train: Callable[[Hook], Floats]) -> Floats:
        """Trains as the task asks, and again in larger batches if that mixed too few examples."""
        with _tracking(network, self._own) as influence:
            change = train(influence.watch)
        if not self._is_enough(influence.by_example):
            with _tracking(network, self._own) as influence:
                change = train(partial(self._enlarge, influence))
        influence.withhold_dominated(change[WEIGHTS])
        return change

    def _is_enough(self, by_example: NDArray[np.float64]) -> bool:
        """By Kish's effective sample size, so one large step among small ones counts as little
        more than its own batch."""
        used = np.flatnonzero(by_example)
        copies = np.bincount(self._identity[used])
        if not np.isfinite(by_example[used]).all() or np.count_nonzero(copies) < self._needed:
            return False
        weights = np.bincount(self._identity[used], by_example[used]) / copies.clip(min=1)
        return bool(weights.sum() ** 2 >= _WEIGHTED_SHARE * self._needed * (weights**2).sum())

    def _enlarge(self, influence: "_Influence", training: LocalTraining) -> None:
        """Every batch meets the floor alone, so that no step's size or number matters."""
        if not training.train.steps:
            per_epoch = min(training.steps_per_epoch, math.ceil(self._distinct / self._needed))
            training.steps = per_epoch * (training.train.epochs or 1)
        training.draw = self._large_batches(training)
        training.backward = partial(_backward_in_parts, training)
        influence.watch(training)

    def _large_batches(self, training: LocalTraining) -> Iterator[Tensor]:
        while True:
            order = training.rng.permutation(len(training.dataset))
            own = np.flatnonzero(order < len(self._identity))
            _, firsts = np.unique(self._identity[order[own]], return_index=True)
            enough = int(own[np.sort(firsts)[self._needed - 1]]) + 1
            yield torch.from_numpy(order[: max(enough, training.train.batch_size)])


class _Influence:
    """How far each example moved the first shared layer, which sees inputs most directly."""

    def __init__(self, network: Network, examples: int) -> None:
        self.layer = next(iter(network.layers()), None)
        units = self.layer.rows if self.layer else 1
        self.by_example = np.zeros(examples)
        self._by_unit = torch.zeros(min(examples, _MOST_SLOTS // units), units)
        # The step's examples, and for each part of it the gradients and the inputs' lengths.
        self._batch, self._parts = np.empty(0, np.int64), list[tuple[Tensor, Tensor]]()
        # Steps wait to be added up together, which costs far less than one at a time.
        self._batches: list[Indices] = []
        self._pulls: list[tuple[Tensor, Tensor]] = []
        self._waiting = 0

    def watch(self, training: LocalTraining) -> None:
        self._dataset = training.dataset
        self._gradient = training.gradient[self.layer.span if self.layer else training.shared]
        training.draw = map(self._begin_step, training.draw)
        training.penalties.append(self._end_step)

    def on_forward(self, layer: nn.Module, inputs: tuple[Tensor, ...], outputs: Tensor) -> None:
        """An example moves a unit by its input times the gradient at that unit's output."""

        def note(gradient: Tensor) -> None:
            if gradient.ndim > 2:
                units = gradient.movedim(-1, 1) if isinstance(layer, nn.Linear) else gradient
                gradient = units.square().sum(dim=tuple(range(2, units.ndim))).sqrt()
            self._parts.append((gradient, lengths))

        if outputs.requires_grad:
            lengths = torch.linalg.vector_norm(inputs[0].detach().flatten(1), dim=1)
            outputs.register_hook(note)  # type: ignore[no-untyped-call]

    def add_up(self) -> None:
        if not self._batches:
            return
        taken, counts = np.concatenate(self._batches), np.array([*map(len, self._batches)])
        gradients, lengths = (torch.cat(each).cpu() for each in zip(*self._pulls, strict=True))
        pulls = gradients.float().abs_().mul_(lengths[:, None])
        # A step's size is that of its examples' gradients, as if none cancelled another.
        squares = np.square(torch.linalg.vector_norm(pulls, dim=1).numpy(), dtype=np.float64)
        sizes = np.sqrt(np.add.reduceat(squares, counts.cumsum() - counts))
        is_own = self._count(taken, (sizes / counts).repeat(counts))
        slots = torch.from_numpy(taken[is_own] % len(self._by_unit))
        self._by_unit.index_add_(0, slots, pulls if is_own.all() else pulls[torch.tensor(is_own)])
        self._batches, self._pulls, self._waiting = [], [], 0

    def withhold_dominated(self, change: NDArray[np.float32]) -> None:
        """Zeroes the change of each unit that one example dominates, and so would reveal."""
        if self.layer is None or not len(used := np.flatnonzero(self.by_example)):
            return
        energies = self._by_unit.square_()
        shares = (energies.amax(dim=0) / energies.sum(dim=0)).numpy()
        rows = change[self.layer.span].reshape(self.layer.rows, -1)
        dominated = shares > _LARGEST_SHARE
        led = np.flatnonzero(~dominated & (shares > _LEADING_SHARE))
        if len(led) and self._dataset.inputs(slice(1)).numel() == self.layer.columns:
            in_slot = np.zeros(len(energies), np.int64)
            in_slot[used % len(energies)] = used
            leaders = in_slot[energies.numpy()[:, led].argmax(axis=0)]
            inputs = self._dataset.inputs(torch.from_numpy(leaders)).flatten(1)
            cosines = torch.cosine_similarity(torch.from_numpy(rows[led]), inputs, eps=1e-30)
            dominated[led] = cosines.abs().numpy() > _LARGEST_COSINE
        rows[dominated] = 0
        if self.layer.bias:
            change[self.layer.bias][dominated] = 0

    def _begin_step(self, batch: Tensor) -> Tensor:
        self._batch, self._parts = batch.numpy(), []
        return batch

    def _end_step(self) -> None:
        batch = self._batch
        # A plug-in may run the layer twice, or on something other than a batch of examples.
        if sum(gradient.shape[0] for gradient, _ in self._parts) != len(batch):
            self._count(batch, np.full(len(batch), float(self._gradient.norm()) / len(batch)))
            return
        self._batches.append(batch)
        self._pulls += self._parts
        self._waiting += len(batch) * self._by_unit.shape[1]
        if self._waiting > _MOST_WAITING:
            self.add_up()

    def _count(self, taken: Indices, weights: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Returns which of them are the participant's own."""
        is_own = taken < len(self.by_example)
        np.add.at(self.by_example, taken[is_own], weights[is_own])
        return is_own


@contextmanager
def _tracking(network: Network, own: Examples) -> Iterator[_Influence]:
    influence, spans = _Influence(network, len(own)), network.spans[WEIGHTS]
    # A kernel that is smaller than an example sums over many of its places, and shows none.
    is_wide = influence.layer and influence.layer.columns >= own.window * own.readings.shape[1]
    kinds = (nn.Linear, nn.Conv1d, nn.Conv2d) if is_wide else (nn.Linear,)
    hooks = [
        layer.register_forward_hook(influence.on_forward)
        for name, layer in network.module.named_modules()
        if isinstance(layer, kinds)
        and influence.layer
        and spans.get(f"{name}.weight".lstrip(".")) == influence.layer.span
    ]
    try:
        yield influence
        influence.add_up()
    finally:
        for hook in hooks:
            hook.remove()


def _backward_in_parts(training: LocalTraining, batch: Tensor) -> None:
    """In no more memory than the task's own batches take."""
    for part in batch.tensor_split(math.ceil(len(batch) / training.train.batch_size)):
        torch.autograd.backward(training.losses(part).sum() / len(batch))
