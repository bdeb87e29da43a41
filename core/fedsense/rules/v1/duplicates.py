"""Refuses near-copies (twins), after FoolsGold: two sensors never give the same update."""

from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.v1.figures import SELF_SIMILARITY
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.records import Record

CLOSER = 50
# The most that rounding leaves between an update and its copy.
_SAME = ONE // 2000
_CLEAR_LEAD = ONE // 20


class DuplicateCheck(Record):
    name: ClassVar[str] = "duplicates"
    needs_reference: ClassVar[bool] = False

    # Twins are this many times closer to a cosine of 1 than neighbours usually are.
    closer: PositiveInt = CLOSER

    def measure(self, context: RoundContext) -> Figures:
        """Twins get the same number: the index of the first of them."""
        similarity = similarity_in(context)
        alike = twins(similarity.pairs, self.closer)
        if similarity.split:
            # The only two holders of a class may well be the closest of all.
            alike &= similarity.pairs >= ONE - _SAME
        return {"twin": alike.argmax(axis=1), SELF_SIMILARITY: similarity.self_similarity}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        groups = defaultdict(list)
        for update in updates:
            groups[update.measurement.exact["twin"]].append(update)
        findings: dict[str, Finding] = {}
        for group in groups.values():
            if len(group) > 1:
                findings |= _among_twins(group, method_state)
            for update in group:
                method_state[update.name] = (
                    3 * method_state.get(update.name, 0) + 4 * ONE * (len(group) > 1)
                ) // 4
        return [findings.get(update.name, Finding()) for update in updates]


def twins(pairs: NDArray[np.int64], closer: int) -> NDArray[np.bool_]:
    """Each update counts as its own twin."""
    gaps, itself = ONE - pairs, np.eye(len(pairs), dtype=np.bool_)
    if len(pairs) == 1:
        return itself
    usual = np.median(gaps[~itself])
    # People who have the same one class are honestly far closer than the median pair.
    nearest = np.where(itself, 2 * ONE, gaps).min(axis=1)
    if (apart := nearest[nearest > _SAME]).size:
        usual = min(usual, np.median(apart))
    return np.asarray((gaps * closer < usual) | itself)


def _among_twins(group: Sequence[MeasuredUpdate], method_state: MethodState) -> dict[str, Finding]:
    """One may be the author and the rest its copiers. The author has had twins less often, and the
    update is like its earlier ones. Those who only ever come as twins have no author among them."""
    doubts = {
        update.name: method_state.get(update.name, 0) - update.measurement.exact[SELF_SIMILARITY]
        for update in group
    }
    author, runner_up, *_ = sorted(doubts, key=lambda name: (doubts[name], name))
    findings = {
        name: Finding(Reason.DUPLICATE, blame=doubt > doubts[author] + ONE)
        for name, doubt in doubts.items()
    }
    # A pair is most often a copier and its victim, and gains nothing if one of the two stands.
    lead = _CLEAR_LEAD if len(group) > 2 else 0
    if not method_state.get(author) or doubts[runner_up] > doubts[author] + lead:
        del findings[author]
    return findings
