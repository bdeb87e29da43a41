"""The platform's part: it sees no model, and pays by what neighbours say of each other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from fedsense.round.state import PublicState
from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.topologies.coalitions.grid import Profile
from fedsense.topologies.coalitions.options import CoalitionOptions

_COUNTED = "rounds"


@dataclass(frozen=True)
class Witnesses:
    """The only check. Its state holds the coalitions, and the count of rounds."""

    name: ClassVar[str] = "coalitions"
    needs_reference: ClassVar[bool] = False

    options: CoalitionOptions

    def measure(self, context: RoundContext) -> Figures:
        return {}  # No update reaches the platform.

    def judge(self, updates: Sequence[MeasuredUpdate], state: MethodState) -> list[Finding]:
        state[_COUNTED] = state.get(_COUNTED, 0) + 1
        if state[_COUNTED] > 1:
            return [_by_attestations(update.measurement.exact) for update in updates]
        for number, walk in enumerate(self.options.form(profiles_in(updates))):
            state |= {f"{number}/{who}": place for place, who in enumerate(walk)}
        return [Finding()] * len(updates)


def profiles_in(updates: Sequence[MeasuredUpdate]) -> dict[str, Profile]:
    """From the updates or verdicts of the round that formed the coalitions."""
    return {
        update.name: Profile.from_figures(update.measurement.exact)
        for update in updates
        if update.measurement.fault is None
    }


def rounds_in(public_state: PublicState) -> int:
    return public_state.get(Witnesses.name, {}).get(_COUNTED, 0)


def rings_in(public_state: PublicState) -> list[list[str]]:
    rings: dict[int, list[str]] = defaultdict(list)
    for key, _ in sorted(public_state.get(Witnesses.name, {}).items(), key=lambda item: item[1]):
        if key != _COUNTED:
            number, _, who = key.partition("/")
            rings[int(number)].append(who)
    return [rings[number] for number in sorted(rings)]


def _by_attestations(figures: Mapping[str, int]) -> Finding:
    refusals = figures["witnesses"] - figures["vouched"]
    if figures["models"] > 1:
        return Finding(Reason.TWO_FACED)
    if not figures["witnesses"]:
        return Finding(Reason.UNWITNESSED, blame=False)
    if refusals > figures["vouched"]:
        # One neighbour's word is not enough to cost anyone reputation.
        return Finding(Reason.OUTVOTED, blame=refusals > 1)
    return Finding()
