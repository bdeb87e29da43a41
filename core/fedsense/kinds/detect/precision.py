"""Mean average precision, as COCO defines it: over classes, at 101 levels of recall."""

import numpy as np
import torch
from numpy.typing import NDArray

from fedsense.kinds.detect.boxes import overlap

OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


def mean_average_precisions(
    found: NDArray[np.float32], objects: NDArray[np.float32]
) -> NDArray[np.float64]:
    """One for each of `OVERLAPS`, over the classes that occur.

    Both arrays have a row of class and corners for each box of each image. Found boxes also have
    their confidence, and are in falling order of it.
    """
    hits = np.stack([_hits(*image) for image in zip(found, objects, strict=True)])
    precisions = []
    classes = objects[..., 0]
    for each, count in zip(*np.unique(classes[classes >= 0], return_counts=True), strict=True):
        named = found[..., 0] == each
        ranked = hits[named][np.argsort(-found[named][:, 5], kind="stable")]
        precisions.append([_average_precision(column, count) for column in ranked.T])
    return np.mean(precisions, axis=0) if precisions else np.zeros(len(OVERLAPS))


def _hits(found: NDArray[np.float32], objects: NDArray[np.float32]) -> NDArray[np.bool_]:
    """[found, overlaps]. Each box takes the object that it covers best of those still free."""
    hits = np.zeros((len(found), len(OVERLAPS)), np.bool_)
    objects = objects[objects[:, 0] >= 0]
    if not len(objects):
        return hits
    overlaps = overlap(torch.tensor(found[:, None, 1:5]), torch.tensor(objects[:, 1:])).numpy()
    overlaps *= found[:, :1] == objects[:, 0]
    free = np.ones((len(OVERLAPS), len(objects)), np.bool_)
    for at in np.flatnonzero(overlaps.max(axis=1) >= OVERLAPS[0]):
        offered = overlaps[at] * free
        hits[at] = offered.max(axis=1) >= OVERLAPS
        free[hits[at], offered.argmax(axis=1)[hits[at]]] = False
    return hits


def _average_precision(hits: NDArray[np.bool_], objects: int) -> float:
    so_far = np.cumsum(hits)
    precision = so_far / np.arange(1, 1 + len(hits))
    best_from_here = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0.0)
    return float(best_from_here[np.searchsorted(so_far / objects, _RECALLS)].mean())
