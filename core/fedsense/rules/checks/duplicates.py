"""FoolsGold's idea as a near-duplicate test: different sensors never give the same update."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.integers import ONE, median
from fedsense.rules.scene import Scene
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record


class DuplicateCheck(Record):
    name: ClassVar[str] = "duplicates"
    needs_reference: ClassVar[bool] = False

    cosine_percent: int = 95

    def measure(self, scene: Scene) -> Figures:
        # Roots and quotients of exact integers are rounded alike by every IEEE 754 machine.
        lengths = np.sqrt(np.diag(scene.gram))
        cosines = scene.gram / np.outer(lengths, lengths)
        np.fill_diagonal(cosines, -1)
        return {"similarity": np.floor(cosines.max(axis=1) * ONE).astype(np.int64)}

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        gaps = [ONE - case.measurement.exact["similarity"] for case in cases]
        # Where most of the round is alike, being alike says nothing.
        least = min(ONE - ONE * self.cosine_percent // 100, median(gaps) // 4)
        return [Finding(Reason.DUPLICATE if gap < least else None) for gap in gaps]
