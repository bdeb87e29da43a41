"""Whether an update only repeats the last global change, or what the others add up to.

Honest people's own pulls cancel out, or are shared by all. So one who follows the sum much more
closely than its peers has built its update from it, or is in a clique that makes up the sum.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.integers import ONE
from fedsense.rules.scene import Scene
from fedsense.rules.suspicion import Limit, centre_and_spread, weigh
from fedsense.rules.verdicts import Case, Reason
from fedsense.wire.records import Record

_LEAST_GAP = ONE // 20


class EchoCheck(Record):
    name: ClassVar[str] = "echo"
    needs_reference: ClassVar[bool] = False

    # Its unit is the gap between the round's centre and a perfect echo.
    limit: Limit = Limit(spreads=2, least_percent=65)

    def measure(self, scene: Scene) -> Figures:
        return {"echo": np.maximum(scene.bearings.others, scene.bearings.last_step).clip(min=0)}

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        echoes = [case.measurement.exact["echo"] for case in cases]
        centre, _ = centre_and_spread(echoes)
        excesses = self.limit.excesses(echoes, unit=max(ONE - centre, _LEAST_GAP))
        # No cosine passes 1, so a limit that widened with a clean record could not be reached.
        return weigh(cases, excesses, tally, Reason.UNORIGINAL, widest=100)
