"""What a detector puts out: for each cell of three grids over the image, a box and class logits.

A box is its distances from the cell's centre to the left, top, right and bottom, in cells. Grids go
from fine to coarse, and each by rows.
"""

import torch
from torch import Tensor

STRIDES = (8, 16, 32)
SIDES = 4


def cell_count(image_size: int) -> int:
    return sum((image_size // stride) ** 2 for stride in STRIDES)


class Cells:
    """Positions are in shares of the image's side."""

    def __init__(self, image_size: int) -> None:
        centres, widths = [], []
        for stride in STRIDES:
            along = (torch.arange(image_size // stride) + 0.5) * stride / image_size
            centres.append(torch.cartesian_prod(along, along).flip(1))
            widths.append(torch.full((len(along) ** 2, 1), stride / image_size))
        self.centres, self.widths = torch.cat(centres), torch.cat(widths)

    def decode(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Corners [images, cells, 4] and logits [images, cells, classes]."""
        by_cell = outputs.reshape(outputs.shape[0], len(self.centres), -1)
        before, after = by_cell[..., :2] * self.widths, by_cell[..., 2:SIDES] * self.widths
        corners = torch.cat([self.centres - before, self.centres + after], dim=2)
        return corners, by_cell[..., SIDES:]
