"""The filter, where backbones stay at home and it sees heads alone.

Some of its checks are then less sure, so what they find costs weight and not pay. A head's texture
is that of a backbone's features and not of readings. And a head soon only wanders about its
optimum, so a turn backwards tells of cheating only in someone's first rounds.
"""

from collections.abc import Sequence
from typing import cast

from fedsense.rules.checks import Check, Figures, Finding, Tally
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.settings import TaskSettings

# How many rounds in a row someone must pass before each check stops refusing them.
_PASSES = {"plausibility": 0, "course": 2, "heading": 5}
_DOUBTED = Finding(trust=ONE // 20)
# Noise has so much less texture than a head that was trained, and stays refused.
_FLATTER = 6


def for_sharing(settings: TaskSettings, checks: Sequence[Check]) -> Sequence[Check]:
    if settings.sharing == "all":
        return checks
    return [cast(Check, _Lenient(it)) if it.name in _PASSES else it for it in checks]


class _Lenient:
    def __init__(self, check: Check) -> None:
        self.name, self.needs_reference, self._check = check.name, check.needs_reference, check

    def measure(self, context: RoundContext) -> Figures:
        return self._check.measure(context)

    def judge(self, cases: Sequence[MeasuredUpdate], tally: Tally) -> list[Finding]:
        textures = [case.measurement.approximate.get("texture", 0) for case in cases]
        findings, flat = [], median(textures) // _FLATTER
        judged = self._check.judge(cases, tally)
        for case, texture, found in zip(cases, textures, judged, strict=True):
            key = f"passes/{case.name}"
            is_proven = tally.get(key, 0) == _PASSES[self.name]
            if not is_proven:
                tally[key] = 0 if found.refusal else tally.get(key, 0) + 1
            findings.append(_DOUBTED if found.refusal and is_proven and texture >= flat else found)
        return findings
