"""From measurements to verdicts, weights and pay, in integers alone. Anyone can replay this."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median_high

from fedsense.round.methods import LINKS, Methods
from fedsense.round.pay import pay_round
from fedsense.rules.aggregation import SHARE_BITS
from fedsense.rules.checks import Finding, Tally
from fedsense.rules.claims import settle_claims
from fedsense.rules.integers import ONE, apportion, median
from fedsense.rules.participation import NO_PARTICIPATION, Participation
from fedsense.rules.reputation import next_link
from fedsense.rules.verdicts import MeasuredUpdate, Reason, Verdict
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.messages import Conduct
from fedsense.wire.records import Record

# Given the clipping scale of each accepted contribution, by name, the worth of each in turn.
Appraiser = Callable[[Mapping[str, int]], Sequence[int]]

_BLAMELESS_FAULTS = {Reason.NO_ROWS, Reason.GROUP_TOO_SMALL, Reason.EMPTY, Reason.WRONG_BASE}


class Decision(Record):
    void: bool
    # In order of address.
    verdicts: tuple[Verdict, ...]
    tallies: dict[str, Tally]


def decide(
    methods: Methods,
    tallies: Mapping[str, Tally],
    selected: Sequence[str],
    cases: Sequence[MeasuredUpdate],
    appraise: Appraiser,
    participation: Participation = NO_PARTICIPATION,
) -> Decision:
    cases = sorted(cases, key=lambda case: case.name)
    judged = {name: dict(tally) for name, tally in tallies.items()}
    findings = methods.intake.findings(cases, judged, partial(_findings, methods))
    accepted = [case for case in cases if findings[case.name].refusal is None]

    # A strict filter may set every sound update aside without blame. That round still counts.
    usable = accepted or any(
        not (case.measurement.fault or findings[case.name].blame) for case in cases
    )

    # A void round leaves no trace on anyone: its cause may well be the platform's.
    if sum(len(case.members) for case in cases) < methods.settings.min_updates or not usable:
        verdicts = tuple(_refused(methods, case, Finding(Reason.VOID, False)) for case in cases)
        return Decision(void=True, verdicts=verdicts, tallies=dict(tallies))

    delivered = {member.address for case in cases for member in case.members}
    links = judged.setdefault(LINKS, {})
    links |= {who: next_link(links.get(who, ONE), who in delivered) for who in selected}

    methods.selector.remember(methods.settings, methods.places, selected, participation, judged)

    pay = partial(pay_round, methods, len(selected), participation, tallies=judged)
    paid = _accepted(methods, accepted, findings, appraise, pay) if accepted else {}
    paid = settle_claims(methods.trainer, paid, participation, judged)
    verdicts = tuple(
        paid.get(case.name) or _refused(methods, case, findings[case.name]) for case in cases
    )
    return Decision(void=False, verdicts=verdicts, tallies=judged)


def judge_only(
    methods: Methods,
    tallies: Mapping[str, Tally],
    cases: Sequence[MeasuredUpdate],
    appraise: Appraiser,
) -> list[Verdict]:
    """Verdicts on a part of a round, in the order given: with no pay, and never void."""
    judged = {name: dict(tally) for name, tally in tallies.items()}
    findings = methods.intake.findings(cases, judged, partial(_findings, methods))
    accepted = [case for case in cases if findings[case.name].refusal is None]
    unpaid = {}
    if accepted:
        unpaid = _accepted(methods, accepted, findings, appraise, lambda who, _: [0] * len(who))
    return [unpaid.get(case.name) or _refused(methods, case, findings[case.name]) for case in cases]


def _findings(
    methods: Methods, cases: Sequence[MeasuredUpdate], tallies: dict[str, Tally]
) -> dict[str, Finding]:
    findings = {
        case.name: Finding(case.measurement.fault, case.measurement.fault not in _BLAMELESS_FAULTS)
        for case in cases
    }
    for check in methods.checks:
        standing = [case for case in cases if findings[case.name].refusal is None]
        found = check.judge(standing, tallies.setdefault(check.name, {})) if standing else []
        for case, finding in zip(standing, found, strict=True):
            before = findings[case.name]
            findings[case.name] = finding._replace(
                scale=before.scale * finding.scale // ONE,
                trust=max(before.trust * finding.trust // ONE, 1),
            )
    return findings


def _accepted(
    methods: Methods,
    cases: Sequence[MeasuredUpdate],
    findings: Mapping[str, Finding],
    appraise: Appraiser,
    pay: Callable[[Sequence[str], Sequence[int]], list[int]],
) -> dict[str, Verdict]:
    weights = methods.intake.weights(cases, partial(_weigh, methods, findings))
    worth = appraise({case.name: findings[case.name].scale for case in cases})

    # Members of one contribution share its worth, and are paid one by one.
    each = [value for case, value in zip(cases, worth, strict=True) for _ in case.members]
    amounts = iter(pay([member.address for case in cases for member in case.members], each))
    return {
        case.name: Verdict(
            members=case.members,
            measurement=case.measurement,
            reason=Reason.ACCEPTED,
            conduct=Conduct.GOOD,
            weights=weights[case.name],
            worth=value,
            pay=tuple(next(amounts) for _ in case.members),
            culprits=findings[case.name].culprits,
        )
        for case, value in zip(cases, worth, strict=True)
    }


def _weigh(
    methods: Methods, findings: Mapping[str, Finding], cases: Sequence[MeasuredUpdate]
) -> dict[str, dict[str, int]]:
    # Rows are a participant's own claim, so they count only up to what is usual in the round.
    rows = [member.rows for case in cases for member in case.members if member.rows]
    cap = min(median_high(rows), 4 * median(rows))
    if not methods.aggregator.by_rows:
        cap = 1
    claims = [
        findings[case.name].trust * sum(min(member.rows, cap) for member in case.members)
        for case in cases
    ]
    shares = apportion(1 << SHARE_BITS, claims)
    return {
        case.name: _weights(case, share, findings[case.name].scale)
        for case, share in zip(cases, shares, strict=True)
    }


def _weights(case: MeasuredUpdate, share: int, scale: int) -> dict[str, int]:
    """Clipping is for weights alone: buffers and counters stay plain weighted means."""
    return {
        section: (share << exponent) * (scale if section == WEIGHTS else ONE) // ONE
        for section, exponent in case.measurement.exponents.items()
    }


def _refused(methods: Methods, case: MeasuredUpdate, finding: Finding) -> Verdict:
    assert finding.refusal is not None
    # When one update stands for several people, nobody knows whose fault it was.
    blamed = finding.blame and len(case.members) == 1
    return Verdict(
        members=case.members,
        measurement=case.measurement,
        reason=finding.refusal,
        conduct=Conduct.BAD if blamed else Conduct.NEUTRAL,
        weights=dict.fromkeys(methods.blueprint.sizes, 0),
        pay=(0,) * len(case.members),
        culprits=finding.culprits,
    )
