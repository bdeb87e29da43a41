"""Crowds that are really several populations, planted so that forking has something to find."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.wire.records import Record


class Populations(Record):
    """Sites are assigned to them round-robin."""

    count: int = Field(2, ge=2, le=16)
    # Each shifts the labels by its number, turns its images by quarters, or has its own classes.
    differ: Literal["labels", "rotation", "classes"] = "labels"

    def seen_by(self, member: int, examples: Examples, labels: Sequence[str]) -> Examples:
        population = member % self.count
        if self.differ == "rotation":
            if examples.window != examples.readings.shape[1] or self.count > 4:
                raise BadInputError("rotation makes up to 4 populations, of square images")
            images = np.rot90(examples.inputs(), population, axes=(1, 2))
            starts = np.arange(len(examples)) * examples.window
            return replace(examples, readings=images.reshape(-1, examples.window), starts=starts)
        if len(labels) < self.count:
            raise BadInputError(f"{self.count} such populations need as many labels")
        classes = np.searchsorted(labels, examples.targets)
        if self.differ == "classes":
            return examples.take(np.flatnonzero(classes % self.count == population))
        return replace(examples, targets=np.array(labels)[(classes + population) % len(labels)])


def planted(
    populations: Populations, holdings: Sequence[tuple[Examples, Examples | None]], test: Examples
) -> list[tuple[Examples, Examples]]:
    """Each member's training and test examples. One with no test set gets a share of `test`."""
    labels = np.unique(test.targets).tolist() if test.targets.ndim == 1 else []
    shares = [test.take(slice(at, None, len(holdings))) for at in range(len(holdings))]
    return [
        (populations.seen_by(at, train, labels), populations.seen_by(at, own or share, labels))
        for at, ((train, own), share) in enumerate(zip(holdings, shares, strict=True))
    ]
