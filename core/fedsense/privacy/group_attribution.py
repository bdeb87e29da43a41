"""Finding who spoils masked groups, from the pattern over rounds.

Each person has a chance, in millionths, of being a culprit. Bayes' rule moves it after each finding
on their group: little, where another member already explains a doubt.
"""

from collections.abc import Sequence

from fedsense.rules.checks import Finding, Tally
from fedsense.rules.integers import ONE

_AT_FIRST, _LEAST, _MOST = ONE // 20, ONE // 50, 99 * ONE // 100
# No two doubts can take anyone from `_AT_FIRST` to this.
_PROVEN = 95 * ONE // 100
# How often a group is taken to be doubted, with a culprit in it and with none.
_WITH_CULPRIT, _WITHOUT = 6 * ONE // 10, ONE // 12
_FULL_WEIGHT = 95 * ONE // 100


def with_culprits(found: Finding, members: Sequence[str], tally: Tally) -> Finding:
    """Honest members dilute a culprit, so a group that only loses weight counts as doubted too."""
    doubted = found.refusal is not None or found.scale * found.trust < _FULL_WEIGHT * ONE
    culprits = suspect(members, tally, doubted=doubted)
    likeliest = max(tally[who] for who in members)
    trust = found.trust * min(2 * (ONE - likeliest), ONE) // ONE
    return found._replace(culprits=tuple(culprits), trust=max(trust, 1))


def suspect(members: Sequence[str], tally: Tally, *, doubted: bool) -> list[str]:
    """Adds a finding to the tally. Gives those whom a doubt is now held against."""
    before = {who: tally.get(who, _AT_FIRST) for who in members}
    for who, chance in before.items():
        others_clean = ONE
        for other in members:
            others_clean = others_clean * (ONE if other == who else ONE - before[other]) // ONE
        if_culprit = _WITH_CULPRIT
        if_clean = _WITH_CULPRIT - (_WITH_CULPRIT - _WITHOUT) * others_clean // ONE
        if not doubted:
            if_culprit, if_clean = ONE - if_culprit, ONE - if_clean
        after = ONE * chance * if_culprit // (chance * if_culprit + (ONE - chance) * if_clean)
        tally[who] = min(max(after, _LEAST), _MOST)
    return [who for who in members if doubted and tally[who] >= _PROVEN]
