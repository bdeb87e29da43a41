"""Finding who spoils masked groups, from the pattern over rounds.

Each person has a chance, in millionths, of being a culprit. Bayes' rule moves it after each finding
on their group: little, where another member already explains a doubt.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fedsense.round.contribution import Contribution
from fedsense.round.filter import Filter
from fedsense.round.state import PublicState
from fedsense.rules.aggregation import Aggregator
from fedsense.rules.checks import Check, Finding, MethodState, without_people
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Reason

# Where the public state keeps each person's chance.
ATTRIBUTION = "groups"

_AT_FIRST, _LEAST, _MOST = ONE // 20, ONE // 50, 99 * ONE // 100
# No two doubts can take anyone from `_AT_FIRST` to this.
_PROVEN = 95 * ONE // 100
# How often a group is taken to be doubted, with a culprit in it and with none.
_WITH_CULPRIT, _WITHOUT = 6 * ONE // 10, ONE // 12
_FULL_WEIGHT = 95 * ONE // 100


@dataclass(frozen=True)
class GroupFilter:
    """Wraps a filter for groups' sums. No group meets twice, so whatever a check would remember
    of one is dropped, and all that is kept of a person is that chance."""

    inner: Filter

    @property
    def checks(self) -> Sequence[Check]:
        return self.inner.checks

    def malformed(self, contribution: Contribution, fault: Reason) -> Contribution:
        return self.inner.malformed(contribution, fault)

    def measure(
        self, context: RoundContext, public_state: PublicState, received: int
    ) -> list[Measurement]:
        measurements = self.inner.measure(context, public_state, received)
        kept = without_people(context.private_state, context.names)
        context.private_state.clear()
        context.private_state.update(kept)
        return measurements

    def judge(
        self, updates: Sequence[MeasuredUpdate], public_state: dict[str, MethodState]
    ) -> dict[str, Finding]:
        findings = self.inner.judge(updates, public_state)
        for name in {check.name for check in self.checks} & public_state.keys():
            public_state[name] = without_people(public_state[name], findings)
        chances = public_state.setdefault(ATTRIBUTION, {})
        for update in updates:
            found = findings[update.name]
            if len(update.members) > 1 and found.refusal != Reason.GROUP_TOO_SMALL:
                members = [member.address for member in update.members]
                findings[update.name] = with_culprits(found, members, chances)
        return findings

    def aggregator(self, public_state: PublicState) -> Aggregator:
        return self.inner.aggregator(public_state)


def with_culprits(found: Finding, members: Sequence[str], method_state: MethodState) -> Finding:
    """Honest members dilute a culprit, so a group that only loses weight counts as doubted too."""
    doubted = found.refusal is not None or found.scale * found.trust < _FULL_WEIGHT * ONE
    culprits = suspect(members, method_state, doubted=doubted)
    likeliest = max(method_state[who] for who in members)
    trust = found.trust * min(2 * (ONE - likeliest), ONE) // ONE
    return found._replace(culprits=tuple(culprits), trust=max(trust, 1))


def suspect(members: Sequence[str], method_state: MethodState, *, doubted: bool) -> list[str]:
    """Updates each member's chance by a finding. Gives those who are now blamed."""
    before = {who: method_state.get(who, _AT_FIRST) for who in members}
    for who, chance in before.items():
        others_clean = ONE
        for other in members:
            others_clean = others_clean * (ONE if other == who else ONE - before[other]) // ONE
        if_culprit = _WITH_CULPRIT
        if_clean = _WITH_CULPRIT - (_WITH_CULPRIT - _WITHOUT) * others_clean // ONE
        if not doubted:
            if_culprit, if_clean = ONE - if_culprit, ONE - if_clean
        after = ONE * chance * if_culprit // (chance * if_culprit + (ONE - chance) * if_clean)
        method_state[who] = min(max(after, _LEAST), _MOST)
    return [who for who in members if doubted and method_state[who] >= _PROVEN]
