"""Finding who spoils masked groups, from the pattern of refusals over rounds.

Each person has a chance, in millionths, of being a culprit. Bayes' rule moves it after each verdict
on their group: little, where another member already explains a refusal.
"""

from collections.abc import Sequence

from fedsense.rules.checks import Tally
from fedsense.rules.integers import ONE

_AT_FIRST, _LEAST, _MOST = ONE // 20, ONE // 50, 99 * ONE // 100
# One refusal cannot take anyone from `_AT_FIRST` to this, nor can two.
_PROVEN = 95 * ONE // 100
# How often a group is taken to be refused, with a culprit in it and with none.
_WITH_CULPRIT, _WITHOUT = 6 * ONE // 10, ONE // 12


def suspect(members: Sequence[str], tally: Tally, *, refused: bool) -> list[str]:
    """Adds a verdict to the tally. Gives those whom a refusal is now held against."""
    before = {who: tally.get(who, _AT_FIRST) for who in members}
    for who, chance in before.items():
        others_clean = ONE
        for other in members:
            others_clean = others_clean * (ONE if other == who else ONE - before[other]) // ONE
        if_culprit = _WITH_CULPRIT
        if_clean = _WITH_CULPRIT - (_WITH_CULPRIT - _WITHOUT) * others_clean // ONE
        if not refused:
            if_culprit, if_clean = ONE - if_culprit, ONE - if_clean
        after = ONE * chance * if_culprit // (chance * if_culprit + (ONE - chance) * if_clean)
        tally[who] = min(max(after, _LEAST), _MOST)
    return [who for who in members if refused and tally[who] >= _PROVEN]
