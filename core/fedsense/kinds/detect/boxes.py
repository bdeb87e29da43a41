"""Boxes as corners: left, top, right and bottom, along the last dimension."""

import torch
from torch import Tensor

_TINY = 1e-9


def area(boxes: Tensor) -> Tensor:
    sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def overlap(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union."""
    shared, union = _shared_and_union(first, second)
    return shared / union


def generalised_overlap(first: Tensor, second: Tensor) -> Tensor:
    """Less the empty share of the box around both, which gives a slope even to boxes far apart."""
    shared, union = _shared_and_union(first, second)
    around = area(_between(torch.minimum(first, second), torch.maximum(first, second))) + _TINY
    return shared / union - (around - union) / around


def suppress(boxes: Tensor, classes: Tensor, most_overlap: float) -> list[int]:
    """Of boxes in falling order of confidence, those that no kept box of their class covers."""
    covers = (overlap(boxes[:, None], boxes) > most_overlap) & (classes[:, None] == classes)
    rows, covered = covers.numpy(), torch.zeros(len(boxes), dtype=torch.bool).numpy()
    kept = []
    for at, row in enumerate(rows):
        if not covered[at]:
            kept.append(at)
            covered |= row
    return kept


def _shared_and_union(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    shared = area(_between(torch.maximum(first, second), torch.minimum(first, second)))
    return shared, area(first) + area(second) - shared + _TINY


def _between(near: Tensor, far: Tensor) -> Tensor:
    return torch.cat([near[..., :2], far[..., 2:]], dim=-1)
