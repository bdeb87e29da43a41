"""The training loss of a detector.

Which cell answers for which object depends on the labels alone. YOLO's own loss lets the model's
best cells answer, so it jumps when two cells nearly tie, and an auditor could not measure it again.
"""

import torch
from torch import Tensor
from torch.nn import functional

from fedsense.kinds.detect.boxes import generalised_overlap, overlap
from fedsense.models.cells import Cells

# In cells: an object goes to the finest grid on which it is at most this long, and to the cells
# of that grid that are this near to its centre.
_LONGEST = 8
_REACH = 1.5
_BOX_WEIGHT = 2.0
# Keeps an image with few objects, or none, from outweighing the others.
_FEWEST_ANSWERING = 8


def detection_losses(outputs: Tensor, targets: Tensor, cells: Cells) -> Tensor:
    """A class's confidence is trained towards the overlap that the cell's box achieves."""
    corners, logits = cells.decode(outputs)
    image, cell, objects = _assignment(targets, cells)
    drawn, true = corners[image, cell], objects[:, 1:]
    quality = torch.zeros_like(logits)
    quality[image, cell, objects[:, 0].long()] = overlap(drawn.detach(), true)
    surprise = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
    misplaced = _BOX_WEIGHT * (1 - generalised_overlap(drawn, true))
    totals = surprise.sum(dim=(1, 2)).index_add(0, image, misplaced)
    return totals / torch.bincount(image, minlength=len(outputs)).clamp(min=_FEWEST_ANSWERING)


def _assignment(targets: Tensor, cells: Cells) -> tuple[Tensor, Tensor, Tensor]:
    """For each cell that answers for an object: its image, its number and that object."""
    found = [_assign(objects[objects[:, 0] >= 0], cells) for objects in targets]
    counts = torch.tensor([len(answering) for answering, _ in found])
    answering, objects = (torch.cat(parts) for parts in zip(*found, strict=True))
    return torch.repeat_interleave(counts), answering, objects


def _assign(objects: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    if not len(objects):
        return torch.zeros(0, dtype=torch.int64), objects
    near, far = objects[:, None, 1:3], objects[:, None, 3:]
    halves, widths = (far - near) / 2, cells.widths[:, 0]
    offsets = (cells.centres - near - halves).abs()
    fitting = torch.where(2 * halves.amax(dim=2) <= _LONGEST * widths, widths, widths[-1])
    on_grid = widths == fitting.amin(dim=1, keepdim=True)
    # An object between the cells' centres still has the cell that it lies in.
    reach = halves.clamp(cells.widths / 2, _REACH * cells.widths)
    eligible = on_grid & (offsets <= reach).all(dim=2)
    distance, nearest = torch.where(eligible, offsets.sum(dim=2), torch.inf).min(dim=0)
    answering = distance.isfinite().nonzero()[:, 0]
    return answering, objects[nearest[answering]]
