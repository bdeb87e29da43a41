"""What a platform can check of an edge's work without its updates. The rest is for an audit."""

import numpy as np

from fedsense.errors import BadInputError
from fedsense.round.methods import Methods
from fedsense.round.report import Uploads
from fedsense.round.state import PublicState
from fedsense.rules.integers import CEILING
from fedsense.rules.verdicts import Reason, Verdict
from fedsense.topologies.edges.judge import EDGE, judge_at_edge, with_worth, worth_of
from fedsense.topologies.edges.messages import PartialAggregate
from fedsense.topologies.edges.uploads import EdgeSum
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.update import MAX_EXPONENT

_FAULTS = {Reason.UNREADABLE, Reason.WRONG_ROOT, Reason.NO_ROWS, Reason.OUT_OF_RANGE, Reason.EMPTY}


def check_verdicts(methods: Methods, public_state: PublicState, partial: PartialAggregate) -> None:
    report = partial.report
    members = methods.uploads.members(Uploads(report.task, report.round, partial.submissions))
    is_each_once = [verdict.members for verdict in report.verdicts] == members
    if not is_each_once or report.authors != sorted(set(report.authors)):
        raise BadInputError("the edge's verdicts are not one for each update, in order of address")
    if not all(_is_possible(methods, verdict) for verdict in report.verdicts):
        raise BadInputError("the edge's report has figures that no update could have")
    worth = worth_of([report.verdicts])
    try:
        due = with_worth(judge_at_edge(methods, public_state, report.verdicts).verdicts, worth)
    except (ArithmeticError, LookupError, ValueError):
        due = None
    if due != report.verdicts:
        raise BadInputError("the edge's verdicts do not follow from its measurements")


def check_sum(edge: EdgeSum) -> None:
    """A sum is no longer than its terms together, so no edge can outrun the clipping bound."""
    accepted = [verdict for verdict in edge.verdicts if verdict.accepted]
    for name, total in edge.total.sections.items():
        most = sum(verdict.weights[name] for verdict in accepted) << 15
        if total.max() > most or total.min() < -most:
            raise BadInputError(f"the edge's sum of {name} is more than its updates could make")
    longest = sum(
        it.weights[WEIGHTS]
        * ((it.measurement.exact["norm"] >> it.measurement.exponents[WEIGHTS]) + 1)
        for it in accepted
    )
    if np.linalg.norm(edge.total.sections[WEIGHTS].astype(np.float64)) > longest * 1.000001:
        raise BadInputError("the edge's sum is longer than the updates that it reports")


def _is_possible(methods: Methods, verdict: Verdict) -> bool:
    seen = verdict.measurement
    figures = [verdict.worth, *seen.exact.values(), *seen.approximate.values()]
    if EDGE in seen.exact or any(abs(figure) > CEILING for figure in figures):
        return False
    if seen.fault is not None:
        return seen.fault in _FAULTS
    return (
        verdict.rows > 0
        and seen.exact.get("norm", 0) > 0
        and seen.exponents.keys() == methods.definition.sizes.keys()
        and all(0 <= exponent <= MAX_EXPONENT for exponent in seen.exponents.values())
    )
