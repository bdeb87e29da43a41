"""Multi-weight subjective logic: from evidence to belief, disbelief and uncertainty."""

from collections.abc import Mapping
from typing import NamedTuple

from fedsense.rules.evidence import UNIT, Evidence
from fedsense.rules.integers import ONE
from fedsense.wire.records import Address, Record

BAD_WEIGHT = 2
# The evidence that uncertainty stands for, as in Jøsang's mapping.
_PRIOR = 2 * UNIT


class Opinion(NamedTuple):
    """Millionths that add up to one."""

    belief: int
    disbelief: int
    uncertainty: int

    @property
    def score(self) -> int:
        return self.belief + self.uncertainty // 2


class Roster(Record):
    """Who was online when a round opened, and what the chain held about them at `block`."""

    block: int
    operator: Address
    # For each candidate, each trusted operator's evidence, faded to that operator's clock.
    evidence: dict[Address, dict[Address, Evidence]]


class Standing(NamedTuple):
    """`direct` is the operator's own opinion; `fused` takes in other operators' too."""

    direct: Opinion
    fused: Opinion
    newcomer: bool


def opinion(good: int, bad: int, link: int = ONE) -> Opinion:
    """A link that loses updates turns belief and disbelief alike into uncertainty."""
    total = good + BAD_WEIGHT * bad + _PRIOR
    belief, disbelief = link * good // total, link * BAD_WEIGHT * bad // total
    return Opinion(belief, disbelief, ONE - belief - disbelief)


def standings(roster: Roster, links: Mapping[str, int]) -> dict[str, Standing]:
    others = {operator for held in roster.evidence.values() for operator in held}
    similarity = {other: _similarity(roster, other) for other in others - {roster.operator}}
    result = {}
    for address, held in sorted(roster.evidence.items()):
        own = held.get(roster.operator, Evidence())
        good, bad = _recommended(held, similarity)
        link = links.get(address, ONE)
        result[address] = Standing(
            direct=opinion(own.good, own.bad, link),
            fused=opinion(own.good + good, own.bad + bad, link),
            newcomer=own.good + own.bad == 0,
        )
    return result


def next_link(link: int, delivered: bool) -> int:
    """The recent share of rounds in which someone who was selected got an update through."""
    return (7 * link + ONE * delivered + 7) // 8


def _similarity(roster: Roster, other: str) -> int:
    """How closely another operator's scores agree with this one's, where both know someone."""
    gaps = [
        abs(opinion(own.good, own.bad).score - opinion(theirs.good, theirs.bad).score)
        for held in roster.evidence.values()
        if (own := held.get(roster.operator)) and (theirs := held.get(other))
    ]
    return max(ONE - 2 * sum(gaps) // len(gaps), 0) if len(gaps) >= 2 else ONE // 2


def _recommended(held: Mapping[str, Evidence], similarity: Mapping[str, int]) -> tuple[int, int]:
    """Others' evidence, weighted by similarity and by how often they dealt with the person."""
    good = sum(held[other].good * similarity[other] for other in held if other in similarity)
    bad = sum(held[other].bad * similarity[other] for other in held if other in similarity)
    # All hearsay together counts for at most two rounds seen at first hand.
    divisor = max(ONE, (good + bad) // _PRIOR)
    return good // divisor, bad // divisor
