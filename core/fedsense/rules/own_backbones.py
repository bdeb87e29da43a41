"""The filter, where each participant trains the head on a backbone of its own.

Heads then learn from different inputs, and soon only wander about each backbone's optimum. An odd
texture or a turn backwards is no longer a sign of cheating, so it costs weight and not pay. That
holds only for those who passed their first rounds, when their backbones were still the shared one.
"""

from collections.abc import Sequence
from typing import cast

from fedsense.rules.checks import Check, Figures, Finding, Tally
from fedsense.rules.integers import ONE
from fedsense.rules.scene import Scene
from fedsense.rules.verdicts import Case
from fedsense.spec.settings import TaskSettings

_UNSURE = {"plausibility", "course"}
_DOUBTED = Finding(trust=ONE // 20)
_PASSES = 2


def for_sharing(settings: TaskSettings, checks: Sequence[Check]) -> Sequence[Check]:
    if settings.sharing != "train-all-share-head":
        return checks
    return [cast(Check, _Lenient(it)) if it.name in _UNSURE else it for it in checks]


class _Lenient:
    def __init__(self, check: Check) -> None:
        self.name, self.needs_reference, self._check = check.name, check.needs_reference, check

    def measure(self, scene: Scene) -> Figures:
        return self._check.measure(scene)

    def judge(self, cases: Sequence[Case], tally: Tally) -> list[Finding]:
        findings = []
        for case, found in zip(cases, self._check.judge(cases, tally), strict=True):
            key = f"passes/{case.name}"
            is_proven = tally.get(key, 0) == _PASSES
            if not is_proven:
                tally[key] = 0 if found.refusal else tally.get(key, 0) + 1
            findings.append(_DOUBTED if found.refusal and is_proven else found)
        return findings
