"""The scores of screening. Each is below 0 for a sound update, and 1 is enough to refuse one.

Each compares an update with its peers, mostly by their best third, which is still honest if up to
two thirds of them are hostile.
"""

from collections.abc import Callable, Sequence
from math import isqrt

from fedsense.rules.integers import CEILING, ONE, median, percentile, spread_about
from fedsense.rules.verdicts import MeasuredUpdate

Updates = Sequence[MeasuredUpdate]
# In millionths.
Score = Callable[[MeasuredUpdate], int]


def backwards(peers: Updates, spread: int, enough_spreads: int) -> Score:
    """Points against the model's course. Half a spread either way is put down to chance."""
    sure, forwards = _certainty(peers), [figure(it, "forward") for it in peers]
    # The model has not learnt from a newcomer, who may differ as much as people do.
    between_people = max(spread_about(forwards, median(forwards)), spread)

    def score(update: MeasuredUpdate) -> int:
        unit = spread if update.measurement.exact["has_last"] else between_people
        return (-figure(update, "forward") * sure(update) // unit - ONE // 2) // enough_spreads

    return score


def reversed_itself(peers: Updates, chance: int, percent: int) -> Score:
    """Points against its author's last update, as its peers point along theirs."""
    usual = max(median([abs(figure(it, "steadiness")) for it in peers]), chance)
    return lambda it: _past(-figure(it, "steadiness") * ONE // usual, percent)


def unoriginal(peers: Updates, chance: int, percent: int) -> Score:
    """Holds little but what is public or another's. A steady part of its own excuses that."""

    def own(update: MeasuredUpdate) -> int:
        return max(ONE - max(figure(update, "public"), figure(update, "nearest")) ** 2 // ONE, 1)

    # Newcomers and the steadiest have no `nearest`, so they alone must not set the standard.
    compared = [own(it) for it in peers if figure(it, "nearest")]
    usual = min(high([own(it) for it in peers]), max(compared, default=ONE))
    return lambda it: _past(
        ONE - max(own(it) * ONE // usual, figure(it, "steadiness") * ONE // chance), percent
    )


def noise(peers: Updates, chance: int, percent: int) -> Score:
    """Is related to nothing, where its peers clearly are."""

    def related(update: MeasuredUpdate) -> int:
        return max(figure(update, "public"), abs(figure(update, "steadiness")))

    usual = min(high([related(it) for it in peers]), chance)
    return lambda it: _past(
        it.measurement.exact["has_last"] * (usual - related(it)) * ONE // chance, percent
    )


def too_long(peers: Updates, percent: int) -> Score:
    """Is far longer than even its longer peers. More rows may mean more steps."""
    usual, rows = high([norm(it) for it in peers]), max(low([it.rows for it in peers]), 1)
    return lambda it: _past(norm(it) * rows // max(it.rows, rows) * ONE // usual, percent)


def harmful(peers: Updates, percent: int) -> Score:
    """Reject on negative impact (RONI), with the peers' impact in place of none."""
    usual, sure = max(low([harm(it) for it in peers]), ONE), _certainty(peers)
    return lambda it: _past((harm(it) - usual) * sure(it) // usual, percent)


def low(values: Sequence[int]) -> int:
    return percentile(values, 34)


def high(values: Sequence[int]) -> int:
    return -low([-value for value in values])


def figure(update: MeasuredUpdate, name: str) -> int:
    return update.measurement.approximate[name]


def harm(update: MeasuredUpdate) -> int:
    return update.measurement.approximate.get("harm", ONE)


def norm(update: MeasuredUpdate) -> int:
    return update.measurement.exact["norm"]


def _certainty(peers: Updates) -> Score:
    """Fewer rows than usual make an update noisier, and give it less weight in the model."""
    usual = max(median([it.rows for it in peers]), 1)
    return lambda it: isqrt(min(it.rows, usual) * ONE**2 // usual)


def _past(ratio: int, percent: int) -> int:
    """0 at the limit, and 1 at one and a half times the limit."""
    return min(2 * (ratio * 100 // percent - ONE), CEILING)
