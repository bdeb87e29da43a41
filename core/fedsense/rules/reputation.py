"""Multi-weight subjective logic: from evidence to belief, disbelief and uncertainty.

Kang et al. average opinions over time slots and weigh good to bad as 0.4 to 0.6. Here the evidence
fades before it forms an opinion, since with one update a slot their weights would cancel.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from fedsense.rules.evidence import UNIT, Evidence
from fedsense.rules.integers import ONE
from fedsense.wire.declarations import SignedDeclaration
from fedsense.wire.records import Address, Record

BAD_WEIGHT = 2
# The score of someone of whom nothing is known.
NEUTRAL = ONE // 2
# The evidence that uncertainty stands for, as in Jøsang's mapping.
_PRIOR = 2 * UNIT
# All other operators' evidence together counts for at most two of the operator's own rounds.
_MOST_RECOMMENDED = 2 * UNIT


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
    # Where the task's rules ask for declarations: each candidate's, and the selector's marks.
    declarations: dict[Address, SignedDeclaration] = {}
    marks: dict[Address, int] = {}


class Standing(NamedTuple):
    """`direct` is the operator's own opinion; `fused` takes in other operators' too."""

    direct: Opinion
    fused: Opinion
    newcomer: bool
    # The direct score with a perfect link: missing rounds neither causes nor ends a ban.
    conduct: int


def opinion(good: int, bad: int, link: int = ONE) -> Opinion:
    """A link that loses updates turns belief and disbelief alike into uncertainty."""
    total = good + BAD_WEIGHT * bad + _PRIOR
    belief, disbelief = link * good // total, link * BAD_WEIGHT * bad // total
    return Opinion(belief, disbelief, ONE - belief - disbelief)


def standings(roster: Roster, links: Mapping[str, int]) -> dict[str, Standing]:
    known = _known_by_operator(roster)
    own = known.pop(roster.operator, {})
    recommendations: dict[str, list[tuple[Evidence, int]]] = defaultdict(list)
    for theirs in known.values():
        for address, weight in _recommendation_weights(own, theirs).items():
            recommendations[address].append((theirs[address], weight))

    result = {}
    for address in sorted(roster.evidence):
        seen, link = own.get(address, Evidence()), links.get(address, ONE)
        good, bad = _pooled(recommendations[address])
        result[address] = Standing(
            direct=opinion(seen.good, seen.bad, link),
            # Subjective logic's consensus of two opinions is the opinion of their summed evidence.
            fused=opinion(seen.good + good, seen.bad + bad, link),
            newcomer=address not in own,
            conduct=_score(seen),
        )
    return result


def next_link(link: int, delivered: bool) -> int:
    """The recent share of rounds in which someone who was selected got an update through."""
    return (7 * link + ONE * delivered + 7) // 8


def _known_by_operator(roster: Roster) -> dict[str, dict[str, Evidence]]:
    """The chain gives zeros for people whom an operator never met. They are left out."""
    known: dict[str, dict[str, Evidence]] = defaultdict(dict)
    for address, held in roster.evidence.items():
        for operator, evidence in held.items():
            if _interactions(evidence):
                known[operator][address] = evidence
    return known


def _recommendation_weights(
    own: Mapping[str, Evidence], theirs: Mapping[str, Evidence]
) -> dict[str, int]:
    """Similarity, times how often they dealt with each person compared with their average."""
    similarity, total = _similarity(own, theirs), sum(map(_interactions, theirs.values()))
    return {
        address: similarity * min(_interactions(evidence) * len(theirs), total) // total
        for address, evidence in theirs.items()
    }


def _similarity(own: Mapping[str, Evidence], theirs: Mapping[str, Evidence]) -> int:
    """How closely two operators' scores agree, where both know someone."""
    gaps = [abs(_score(own[who]) - _score(theirs[who])) for who in own.keys() & theirs.keys()]
    return max(ONE - 2 * sum(gaps) // len(gaps), 0) if len(gaps) >= 2 else ONE // 2


def _pooled(recommendations: list[tuple[Evidence, int]]) -> tuple[int, int]:
    good = sum(evidence.good * weight for evidence, weight in recommendations)
    bad = sum(evidence.bad * weight for evidence, weight in recommendations)
    divisor = max(ONE, -(-(good + bad) // _MOST_RECOMMENDED))
    return good // divisor, bad // divisor


def _interactions(evidence: Evidence) -> int:
    return evidence.good + evidence.bad


def _score(evidence: Evidence) -> int:
    return opinion(evidence.good, evidence.bad).score
