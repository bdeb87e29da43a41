"""Images as a detector sees them, and the random changes that make a few of them go further."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedsense.data.examples import Examples
from fedsense.data.yolo import NO_OBJECT, PADDING
from fedsense.kinds.dataset import Dataset
from fedsense.kinds.detect.boxes import area

# A detector's layers hold far more than its input does, and are fastest while that fits the cache.
_PIXELS_PER_PASS = 1 << 18
_MOST_ZOOM = 1.5
_MOST_SHIFT = 0.3
_MOST_BRIGHTENING = 1.4
_MOST_TINT = 1.1
_LEAST_VISIBLE = 0.3


class DetectionDataset(Dataset):
    """Pixels stay bytes until a batch is taken."""

    def __init__(self, examples: Examples) -> None:
        super().__init__(examples.readings, examples.starts, examples.window, examples.targets)

    def inputs(self, indices: Tensor | slice = slice(None)) -> Tensor:
        return super().inputs(indices) / 255

    def passes(self, values: int = 3 * _PIXELS_PER_PASS) -> Iterator[Tensor]:
        return super().passes(values)

    def batch(self, indices: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Each image is zoomed, shifted, lit and tinted at random, and half are mirrored."""

        def drawn(columns: int) -> Tensor:
            return torch.from_numpy(rng.uniform(-1, 1, (len(indices), columns))).float()

        zoom = _MOST_ZOOM ** drawn(1) * functional.pad(drawn(1).sign(), (0, 1), value=1.0)
        shift = _MOST_SHIFT * drawn(2)
        light = _MOST_BRIGHTENING ** drawn(1) * _MOST_TINT ** drawn(3)
        pixels = _moved_pixels(torch.unflatten(self.inputs(indices), 2, (-1, 3)), zoom, shift)
        lit = (pixels * light[:, None, None]).clamp_(max=1)
        return lit.flatten(2), _moved_objects(self.targets[indices], zoom, shift)


def _moved_pixels(pixels: Tensor, zoom: Tensor, shift: Tensor) -> Tensor:
    """A point goes to `zoom * point + shift`, where the image spans -1 to 1."""
    count, size = pixels.shape[:2]
    along = (2 * torch.arange(size) + 1) / size - 1
    across, down = ((along - shift[..., None]) / zoom[..., None]).unbind(dim=1)
    sources = torch.empty(count, size, size, 2)
    sources[..., 0], sources[..., 1] = across[:, None], down[:, :, None]
    grey = PADDING / 255
    moved = functional.grid_sample(pixels.permute(0, 3, 1, 2) - grey, sources, align_corners=False)
    return moved.permute(0, 2, 3, 1).contiguous().add_(grey).view(count, size, size, 3)


def _moved_objects(objects: Tensor, zoom: Tensor, shift: Tensor) -> Tensor:
    points = (2 * torch.unflatten(objects[..., 1:], 2, (2, 2)) - 1) * zoom[:, None, None]
    corners = ((points + shift[:, None, None] + 1) / 2).sort(dim=2).values.flatten(2)
    visible = corners.clamp(0, 1)
    kept = area(visible) > _LEAST_VISIBLE * area(corners)
    classes = torch.where(kept, objects[..., 0], NO_OBJECT)
    return torch.cat([classes[..., None], visible], dim=2)
