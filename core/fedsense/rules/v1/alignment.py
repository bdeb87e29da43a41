"""Whether an update takes the model onwards.

Its *course* is its cosine with all the model's progress so far, plus its median cosine with the
round's other updates. Early in a task every honest course is forwards. Later, people in a minority
honestly pull back, so a poor course alone costs weight and no pay. What gives an attacker away is
having pulled back while the way was clear, or turning against its own earlier updates.

In a crowd that is split by class the way is never clear, so a course alone proves nothing.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, Tally
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, median
from fedsense.rules.v1.class_split import favour, is_split
from fedsense.rules.v1.similarity import similarity_in
from fedsense.rules.v1.thresholds import centre_and_spread, sparing_the_few, trust
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.wire.records import Record

# Cosines smaller than this come about by chance.
_MARGIN = ONE // 20
# The way is clear by as much as the typical course is above this.
_CLEAR = ONE // 5
_PROVEN_RECORD, _DOUBTFUL_RECORD, _BAD_RECORD = ONE // 8, -ONE // 30, -ONE // 10
# The record of someone whose course says nothing.
_DISSENTER = ONE
# A change in the logarithm of the loss that is too small to tell by.
_SLIGHT = ONE // 30
# Without a proven record, pulling back as hard as this is refused at once.
_REVERSE = -3 * ONE // 8
_SPREADS, _FIRST_ROUND = 3, 4
# Training on one class can honestly do much harm, so only this much of it counts against merit.
_MOST_HARM, _NO_MERIT = ONE // 4, -ONE // 3


class AlignmentCheck(Record):
    name: ClassVar[str] = "course"
    needs_reference: ClassVar[bool] = False

    def measure(self, context: RoundContext) -> Figures:
        figures = {"course": similarity_in(context).course, "habit": similarity_in(context).habit}
        if similarity_in(context).split and (layer := context.class_layer()):
            figures["favour"] = np.array([favour(values, layer) for values in context.weights])
        return figures

    def judge(self, cases: Sequence[MeasuredUpdate], tally: Tally) -> list[Finding]:
        courses = [case.measurement.exact["course"] for case in cases]
        if is_split(cases):
            turns = zip(cases, _turned(cases, courses), strict=True)
            return [_among_camps(case, tally, turned=turned) for case, turned in turns]
        typical, spread = _typical_and_spread(courses)
        clarity = max(typical - _CLEAR, 0)
        if not tally:
            # An untrained model has most to learn from everyone, so the first round tells most.
            clarity *= _FIRST_ROUND
            tally |= {case.name: _first_record(case, clear=clarity > 0) for case in cases}
        reach = max(typical + _MARGIN, _SPREADS * spread, _MARGIN)
        reverse = min(_REVERSE, typical - _SPREADS * spread)
        findings = []
        for case, course, turned in zip(cases, courses, _turned(cases, courses), strict=True):
            record = tally.get(case.name, 0)
            if record < _PROVEN_RECORD:
                # A course near zero may be a minority's, but it clears nobody's name.
                par = typical // 4 if record < _DOUBTFUL_RECORD else -typical // 4
                record = min(record * 63 // 64 + clarity * (course - par) // ONE, _PROVEN_RECORD)
            # A bad record binds only while the course stays poor, so that a mended sensor recovers.
            doubtful = record < _DOUBTFUL_RECORD and course < min(typical, _CLEAR)
            reverses = record < _PROVEN_RECORD and course < reverse
            if record != _DISSENTER and (turned or doubtful or reverses):
                tally[case.name] = record
                findings.append(Finding(Reason.BACKWARDS, blame=turned or record < _BAD_RECORD))
            else:
                tally[case.name] = record * 3 // 4 if record < _DOUBTFUL_RECORD else record
                findings.append(Finding(trust=trust((typical - course) * ONE // reach)))
        return sparing_the_few(findings)


def _first_record(case: MeasuredUpdate, *, clear: bool) -> int:
    """Setting out forwards with the crowd is proof. And as no backward update helps an untrained
    model, the reference data can vouch for others, such as the holder of a rare class."""
    course, harm = case.measurement.exact["course"], case.measurement.approximate.get("harm", ONE)
    if clear and course > 0:
        return _PROVEN_RECORD
    if clear:
        return _DISSENTER if course < -_MARGIN and harm < -_SLIGHT else 0
    return _PROVEN_RECORD if harm < _SLIGHT else 0


def _among_camps(case: MeasuredUpdate, tally: Tally, *, turned: bool) -> Finding:
    """An honest update favours its few classes, or has many and so goes with the crowd and helps
    the reference. Whoever sets out doing none of these is refused for as long as that lasts."""
    figures = case.measurement
    harm = min(figures.approximate.get("harm", 0), _MOST_HARM)
    merit = figures.exact["favour"] + figures.exact["course"] - harm
    first = tally.setdefault(case.name, merit)
    if turned or (first < _NO_MERIT and merit < 0):
        return Finding(Reason.BACKWARDS, blame=turned or merit < _NO_MERIT)
    return Finding()


def _turned(cases: Sequence[MeasuredUpdate], courses: Sequence[int]) -> list[bool]:
    """Whoever honestly goes against the crowd does so for a lasting reason: their own readings."""
    habits = [case.measurement.exact["habit"] for case in cases]
    sums = [course + habit for course, habit in zip(courses, habits, strict=True)]
    typical, spread = _typical_and_spread(sums)
    limit = min(-2 * _MARGIN, typical - _SPREADS * spread)
    against = min(-median(habits) // 3, 0)
    return [habit < against and total < limit for habit, total in zip(habits, sums, strict=True)]


def _typical_and_spread(values: Sequence[int]) -> tuple[int, int]:
    """For figures of which attackers have the lowest."""
    centre, spread = centre_and_spread([-value for value in values])
    return -centre, spread
