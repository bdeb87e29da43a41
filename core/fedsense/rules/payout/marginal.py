"""A base share, and a bonus by how much worse the round would have been without the update."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from fedsense.rules.scene import Scene
from fedsense.wire.records import Record


class Marginal(Record):
    bonus_percent: int = Field(30, ge=0, le=30)
    # The measure is noisy, so nobody's bonus is more than this many equal bonuses.
    bonus_cap: int = Field(2, ge=1)

    def appraise(self, scene: Scene, scales: Sequence[float]) -> list[float]:
        """Updates count equally here, so that claiming more rows cannot raise pay."""
        count = len(scales)
        if scene.reference is None or count == 1:
            return [0.0] * count
        total = scene.updates[0].floats(0)
        for update, scale in zip(scene.updates, scales, strict=True):
            for name, change in update.floats(scale).items():
                total[name] += change
        mean = {name: change / np.float32(count) for name, change in total.items()}
        with_all = scene.reference.loss(scene.model_with(mean))
        worth = []
        for update, scale in zip(scene.updates, scales, strict=True):
            rest = {n: (total[n] - own) / (count - 1) for n, own in update.floats(scale).items()}
            worth.append(scene.reference.loss(scene.model_with(rest)) - with_all)
        return worth

    def pay(self, reward: int, worth: Sequence[int]) -> list[int]:
        count, pool = len(worth), reward * self.bonus_percent // 100
        gains = [max(gain, 0) for gain in worth] if max(worth) > 0 else [1] * count
        base, cap, total = (reward - pool) // count, self.bonus_cap * pool // count, sum(gains)
        return [base + min(pool * gain // total, cap) for gain in gains]
