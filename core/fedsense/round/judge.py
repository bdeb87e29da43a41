"""Judge: from measurements to verdicts and weights, in integers alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median_high

from fedsense.round.methods import Methods
from fedsense.round.select import record_participation
from fedsense.round.state import PublicState, copy_state
from fedsense.rules.aggregation import SHARE_BITS
from fedsense.rules.checks import Finding, MethodState
from fedsense.rules.claims import settle_claims
from fedsense.rules.integers import ONE, apportion, median
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate, Reason, Verdict
from fedsense.wire.layout import EVIDENCE, WEIGHTS
from fedsense.wire.messages import Conduct


@dataclass(frozen=True)
class Judgement:
    # In order of name, and with no pay yet.
    verdicts: Sequence[Verdict]
    findings: Mapping[str, Finding]
    public_state: dict[str, MethodState]
    void: bool = False

    @property
    def accepted(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.accepted]

    @property
    def scales(self) -> dict[str, int]:
        """In millionths, how far each accepted update is clipped."""
        return {verdict.name: self.findings[verdict.name].scale for verdict in self.accepted}


def judge(
    methods: Methods,
    public_state: PublicState,
    updates: Sequence[MeasuredUpdate],
    participation: Participation,
) -> Judgement:
    updates, state = sorted(updates, key=lambda update: update.name), copy_state(public_state)
    findings = methods.filter.judge(updates, state)
    judgement = Judgement(weigh(methods, updates, findings), findings, state)
    return conclude(methods, public_state, judgement, participation)


def weigh(
    methods: Methods, updates: Sequence[MeasuredUpdate], findings: Mapping[str, Finding]
) -> list[Verdict]:
    """A verdict on each update. Those that the filter accepts share the model's step."""
    accepted = [update for update in updates if findings[update.name].refusal is None]
    shares = shares_of(methods, accepted, findings) if accepted else {}
    return [_verdict(methods, it, findings[it.name], shares.get(it.name, 0)) for it in updates]


def conclude(
    methods: Methods, before: PublicState, judgement: Judgement, participation: Participation
) -> Judgement:
    """Voids a round with too few usable updates, or else records who took part in it."""
    verdicts, state = judgement.verdicts, judgement.public_state
    delivered = {member.address for verdict in verdicts for member in verdict.members}
    # A strict filter may set every sound update aside without blame. That round still counts.
    is_usable = any(
        it.accepted or not (it.measurement.fault or judgement.findings[it.name].blame)
        for it in verdicts
    )
    if sum(len(it.members) for it in verdicts) < methods.min_updates or not is_usable:
        # A void round leaves no trace on anyone, as its cause may well be the platform's.
        void = [_verdict(methods, it, Finding(Reason.VOID, blame=False), 0) for it in verdicts]
        return Judgement(void, {}, copy_state(before), void=True)
    record_participation(methods, participation, delivered, state)
    accepted = {verdict.name: verdict for verdict in judgement.accepted}
    settled = settle_claims(methods.trainer, accepted, participation, state)
    return replace(judgement, verdicts=[settled.get(it.name, it) for it in verdicts])


def shares_of(
    methods: Methods, accepted: Sequence[MeasuredUpdate], findings: Mapping[str, Finding]
) -> dict[str, int]:
    # Rows are a participant's own claim, so they count only up to what is usual in the round.
    rows = [member.rows for update in accepted for member in update.members if member.rows]
    cap = min(median_high(rows), 4 * median(rows)) if methods.aggregator.by_rows else 1
    claims = {
        it.name: findings[it.name].trust * sum(min(member.rows, cap) for member in it.members)
        for it in accepted
        if findings[it.name].counts
    }
    if not claims:
        return {}
    return dict(zip(claims, apportion(1 << SHARE_BITS, list(claims.values())), strict=True))


def _verdict(methods: Methods, update: MeasuredUpdate, finding: Finding, share: int) -> Verdict:
    if finding.refusal is None:
        conduct = Conduct.GOOD
        # Clipping is for weights alone: buffers and counters stay plain weighted means.
        weights = {
            section: (share << exponent) * (finding.scale if section == WEIGHTS else ONE) // ONE
            for section, exponent in update.measurement.exponents.items()
        }
        weights |= {section: 0 for section in EVIDENCE if section in weights}
    else:
        # When one update stands for several people, nobody knows whose fault it was.
        conduct = Conduct.BAD if finding.blame and len(update.members) == 1 else Conduct.NEUTRAL
        weights = dict.fromkeys(methods.definition.sizes, 0)
    return Verdict(
        members=update.members,
        measurement=update.measurement,
        reason=finding.refusal or Reason.ACCEPTED,
        conduct=conduct,
        weights=weights,
        pay=(0,) * len(update.members),
        culprits=finding.culprits,
    )
