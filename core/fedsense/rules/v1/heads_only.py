"""The filter when participants share only the model's head.

Three checks are then less reliable, so what they find costs weight and not pay. A head's spectrum
reflects the backbone's features and not the readings. A head also soon converges and then moves at
random, so pointing backwards shows cheating only in someone's first rounds.
"""

from collections.abc import Sequence
from typing import cast

from fedsense.rules.checks import Check, Figures, Finding, MethodState, personal_key
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.v1.figures import CONCENTRATION
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.settings import TaskSettings

# How many rounds in a row someone must pass before each check stops refusing them.
_PASSES = {"plausibility": 0, "course": 2, "heading": 5}
_DOUBTED = Finding(trust=ONE // 20)
# An update whose concentration is this many times below the median is noise, and stays refused.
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

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        concentrations = [
            update.measurement.approximate.get(CONCENTRATION, 0) for update in updates
        ]
        findings, flat = [], median(concentrations) // _FLATTER
        judged = self._check.judge(updates, method_state)
        for update, concentration, found in zip(updates, concentrations, judged, strict=True):
            key = personal_key("passes", update.name)
            is_proven = method_state.get(key, 0) == _PASSES[self.name]
            if not is_proven:
                method_state[key] = 0 if found.refusal else method_state.get(key, 0) + 1
            findings.append(
                _DOUBTED if found.refusal and is_proven and concentration >= flat else found
            )
        return findings
