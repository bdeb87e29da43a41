"""FoolsGold's idea as a test for twins: different sensors never give the same update."""

from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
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
        """Twins get the same number: the place in the round of the first of them."""
        pairs = similarity_in(context).pairs
        alike = twins(pairs, self.closer)
        if similarity_in(context).split:
            # The only two holders of a class may well be the closest of all.
            alike &= pairs >= ONE - _SAME
        return {"twin": alike.argmax(axis=1), "habit": similarity_in(context).habit}

    def judge(self, cases: Sequence[MeasuredUpdate], tally: Tally) -> list[Finding]:
        groups = defaultdict(list)
        for case in cases:
            groups[case.measurement.exact["twin"]].append(case)
        findings: dict[str, Finding] = {}
        for group in groups.values():
            if len(group) > 1:
                findings |= _among_twins(group, tally)
            for case in group:
                tally[case.name] = (3 * tally.get(case.name, 0) + 4 * ONE * (len(group) > 1)) // 4
        return [findings.get(case.name, Finding()) for case in cases]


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


def _among_twins(group: Sequence[MeasuredUpdate], tally: Tally) -> dict[str, Finding]:
    """One may be the author and the rest its copiers. The author has had twins less often, and the
    update is like its earlier ones. Those who only ever come as twins have no author among them."""
    doubts = {
        case.name: tally.get(case.name, 0) - case.measurement.exact["habit"] for case in group
    }
    author, runner_up, *_ = sorted(doubts, key=lambda name: (doubts[name], name))
    findings = {
        name: Finding(Reason.DUPLICATE, blame=doubt > doubts[author] + ONE)
        for name, doubt in doubts.items()
    }
    # A pair is most often a copier and its victim, and gains nothing if one of the two stands.
    lead = _CLEAR_LEAD if len(group) > 2 else 0
    if not tally.get(author) or doubts[runner_up] > doubts[author] + lead:
        del findings[author]
    return findings
