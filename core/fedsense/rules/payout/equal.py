"""The same pay for every accepted update."""

from collections.abc import Sequence

from fedsense.rules.scene import Scene
from fedsense.wire.records import Record


class Equal(Record):
    def appraise(self, scene: Scene, scales: Sequence[float]) -> list[float]:
        return [0.0] * len(scales)

    def pay(self, reward: int, worth: Sequence[int]) -> list[int]:
        return [reward // len(worth)] * len(worth)
