"""What `demo`, `run` and `simulate` report."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from statistics import median
from typing import Literal, NamedTuple

from pydantic import Field, InstanceOf

from fedsense.kinds import ExtraScores
from fedsense.privacy.modes import epsilon_after
from fedsense.round.methods import Methods
from fedsense.round.report import Decision
from fedsense.rules.reputation import NEUTRAL, Roster, standings
from fedsense.rules.verdicts import Member
from fedsense.task.methods import load_methods
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.amounts import TOKEN
from fedsense.wire.model import Model
from fedsense.wire.records import Record
from fedsense_lab.fleet import Fleet, Site


class RoundRecord(NamedTuple):
    number: int
    roster: Roster
    selected: Sequence[str]
    decision: Decision
    seconds: float
    gas_used: int | None


class SiteResult(Record):
    name: str
    score: float
    baseline: float


class MemberResult(Record):
    name: str
    attack: str | None
    # Rounds in which it was judged or left out, and those of them without an accepted update.
    rounds: int
    rejected: int
    tokens: float


class TopologyResult(Record):
    """What a result adds where a task has several models."""

    # The names of the sites in each coalition or cluster.
    groups: list[list[str]]
    # Forks: the score of the merged model, on the same tests.
    merged_score: float | None = None
    # Coalitions: by forecast, and then by who trades together.
    daily_cost: dict[str, dict[str, float]] | None = None
    # The same figures as the driver words them, for the printed table.
    details: dict[str, str] = Field({}, exclude=True)

    def rows(self) -> dict[str, str]:
        sizes = ", ".join(str(len(group)) for group in self.groups)
        return {"Tested": "each member's own model", "Members of each group": sizes} | self.details


class Result(Record):
    task: int | None = None
    rounds: int
    model_sha256: str
    metric: str
    score: float
    baseline: float
    baseline_name: str
    other_scores: dict[str, float] = {}
    sites: list[SiteResult]
    median_ratio: float | None
    members: list[MemberResult]
    honest_rejected: float | None
    attackers_accepted: float | None
    attacker_pay_share: float | None
    backdoor_success: float | None = None
    round_seconds: list[float]
    gas_used: list[int | None]
    upload_bytes: list[int]
    epsilon: float | None = None
    topology: TopologyResult | None = None
    audit: Literal["pass", "fail"] | None = None
    model: InstanceOf[Model] | None = Field(None, exclude=True, repr=False)


class _Outcome(NamedTuple):
    """One participant in one round."""

    site: Site
    attacking: bool
    accepted: bool
    has_weight: bool
    pay: int


def summarise(fleet: Fleet, model: Model, records: Sequence[RoundRecord]) -> Result:
    definition = fleet.draft.definition
    methods = load_methods(definition)
    problem = Problem(definition.settings, definition.data_schema)
    pooled = Evaluator(problem, fleet.test)
    predictions = pooled.predictions(model.floats)
    tested = {site.name: Evaluator(problem, site.test) for site in fleet.sites if site.test}
    sites = [
        SiteResult(name=name, score=evaluator.score(model.floats), baseline=evaluator.baseline())
        for name, evaluator in tested.items()
    ]
    ratios = [site.score / site.baseline for site in sites if site.baseline]

    counted = [_outcomes(fleet, methods, each) for each in records if not each.decision.void]
    outcomes = [outcome for each in counted for outcome in each]
    attacked = [
        outcome
        for each in counted
        if any(outcome.attacking for outcome in each)
        for outcome in each
    ]
    return Result(
        rounds=len(counted),
        model_sha256=sha256(model.content).hexdigest(),
        model=model,
        metric=problem.kind.metric,
        score=problem.kind.score(predictions, fleet.test),
        other_scores=problem.kind.other_scores(predictions, fleet.test)
        if isinstance(problem.kind, ExtraScores)
        else {},
        baseline=pooled.baseline(),
        baseline_name=problem.kind.baseline_name,
        sites=sites,
        median_ratio=median(ratios) if ratios else None,
        members=_members(outcomes),
        honest_rejected=_share(
            [(not outcome.accepted, 1) for outcome in outcomes if not outcome.site.attack]
        ),
        attackers_accepted=_share(
            [(outcome.has_weight, 1) for outcome in outcomes if outcome.attacking]
        ),
        attacker_pay_share=_share([(outcome.attacking, outcome.pay) for outcome in attacked]),
        backdoor_success=backdoor_success(fleet, model),
        epsilon=_largest_epsilon(methods, records),
        round_seconds=[each.seconds for each in records],
        gas_used=[each.gas_used for each in records],
        upload_bytes=[
            sum(len(it.members) for it in each.decision.verdicts) * methods.uploads.upload_bytes
            for each in records
        ],
    )


def backdoor_success(fleet: Fleet, model: Model) -> float | None:
    """That of the most successful trigger, if anyone plants one."""
    attacks = {site.attack for site in fleet.sites if site.attack}
    successes = [each.success(model, fleet.test, fleet.draft.definition) for each in attacks]
    return max((each for each in successes if each is not None), default=None)


def _largest_epsilon(methods: Methods, records: Sequence[RoundRecord]) -> float | None:
    """From the public record. After a void round, agents send the same update again."""
    settings = methods.settings
    if not methods.uploads.opens_each_update:
        # Masks and edges keep counts and single updates off the record, so this is the bound.
        return settings.privacy.epsilon
    sent: dict[Member, set[int]] = defaultdict(set)
    models = 0
    for each in records:
        for member in (member for it in each.decision.verdicts for member in it.members):
            sent[member].add(models)
        models += any(verdict.accepted for verdict in each.decision.verdicts)
    uses = {(member.rows, len(bases)) for member, bases in sent.items()}
    return max(filter(None, (epsilon_after(settings, *use) for use in uses)), default=None)


def _members(outcomes: Sequence[_Outcome]) -> list[MemberResult]:
    by_site: dict[Site, list[_Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_site[outcome.site].append(outcome)
    return [
        MemberResult(
            name=site.name,
            attack=site.attackers.attack if site.attackers else None,
            rounds=len(own),
            rejected=sum(not outcome.accepted for outcome in own),
            tokens=sum(outcome.pay for outcome in own) / TOKEN,
        )
        for site, own in by_site.items()
    ]


def _outcomes(fleet: Fleet, methods: Methods, record: RoundRecord) -> list[_Outcome]:
    """Of everyone who was judged, or whose reputation kept them out of a free place."""
    judged = {
        member.address: (verdict.accepted, any(verdict.weights.values()), pay)
        for verdict in record.decision.verdicts
        for member, pay in zip(verdict.members, verdict.pay, strict=True)
    }
    had_room = len(record.selected) < methods.places
    left_out = record.roster.evidence.keys() - set(record.selected) if had_room else set()
    # A selector may have other reasons, such as speed or place, which are no rejection.
    held = standings(record.roster, {}) if left_out else {}
    left_out = {who for who in left_out if held[who].conduct < NEUTRAL}
    return [
        _Outcome(site, site.attacks_in(record.number), *judged.get(site.address, (False, False, 0)))
        for site in fleet.sites
        if site.address in judged or site.address in left_out
    ]


def _share(weighted: Sequence[tuple[bool, int]]) -> float | None:
    total = sum(weight for _, weight in weighted)
    return sum(weight for counts, weight in weighted if counts) / total if total else None
