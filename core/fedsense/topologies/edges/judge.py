"""Judging with edges, in integers alone.

Each edge's people are judged among themselves, and share that edge's weight. An update's weight is
its edge's own for it, in 14 bits, times the edge's factor, in 8. So an edge can sum before it knows
what the others have, and the merged sums are exactly the weighted sum of all the updates.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from fedsense.round.judge import Judgement, conclude, weigh
from fedsense.round.methods import Methods
from fedsense.round.state import PublicState, copy_state, merge_states
from fedsense.rules.checks.norm import NormCheck
from fedsense.rules.integers import ONE, apportion, median
from fedsense.rules.participation import Participation
from fedsense.rules.v2.screening import Screening
from fedsense.rules.verdicts import MeasuredUpdate, Verdict

FACTOR_BITS = 8
MOST_EDGES = 64
# The figure that says which edge measured an update, and where the public state has their bound.
EDGE, BOUND = "edge", "bound"


def judge_at_edge(
    methods: Methods, public_state: PublicState, updates: Sequence[MeasuredUpdate]
) -> Judgement:
    """With the weights that the edge sums by. Only the whole round can be void."""
    state = copy_state(public_state)
    findings = methods.filter.judge(updates, state)
    if _clip_percent(methods) and (bound := public_state.get(EDGE, {}).get(BOUND)):
        for name, norm in _norms(updates).items():
            findings[name] = findings[name]._replace(scale=min(bound * ONE // norm, ONE))
    verdicts = weigh(methods, updates, findings)
    return Judgement(_reweighed(verdicts, lambda _, it: it >> FACTOR_BITS), findings, state)


def judge_edges(
    methods: Methods,
    public_state: PublicState,
    updates: Sequence[MeasuredUpdate],
    participation: Participation,
) -> Judgement:
    """Every edge starts from the last report's state, so that follows a person who moves."""
    updates = sorted(updates, key=lambda update: update.name)
    edges = [judge_at_edge(methods, public_state, own) for own in _by_edge(updates).values()]
    state = merge_states(public_state, [each.public_state for each in edges])
    if (percent := _clip_percent(methods)) and (norms := _norms(updates)):
        state[EDGE] = {BOUND: max(median(list(norms.values())) * percent // 100, 1)}
    verdicts = sorted((it for each in edges for it in each.verdicts), key=lambda it: it.name)
    factor = factors([verdict for verdict in verdicts if verdict.accepted])
    verdicts = _reweighed(verdicts, lambda verdict, it: it * factor.get(_edge(verdict), 0))
    findings = {name: it for each in edges for name, it in each.findings.items()}
    return conclude(methods, public_state, Judgement(verdicts, findings, state), participation)


def factors(accepted: Sequence[MeasuredUpdate]) -> dict[int, int]:
    """Each edge's share, by its accepted people. Rows count only inside an edge."""
    edges = _by_edge(accepted)
    if not edges:
        return {}
    shares = apportion((1 << FACTOR_BITS) - len(edges), [len(own) for own in edges.values()])
    # Each has at least one unit, so that no accepted update goes without weight.
    return {edge: 1 + share for edge, share in zip(edges, shares, strict=True)}


def numbered(edges: Sequence[Sequence[MeasuredUpdate]]) -> list[MeasuredUpdate]:
    """Edges are numbered by their first authors, so that their own keys do not matter."""
    return [
        MeasuredUpdate(members=it.members, measurement=it.measurement.with_exact({EDGE: number}))
        for number, own in enumerate(sorted(edges, key=lambda own: own[0].name))
        for it in own
    ]


def worth_of(edges: Sequence[Sequence[Verdict]]) -> dict[str, int]:
    return {verdict.name: verdict.worth for own in edges for verdict in own}


def with_worth(verdicts: Sequence[Verdict], worth: Mapping[str, int]) -> tuple[Verdict, ...]:
    return tuple(
        it.model_copy(update={"worth": worth[it.name]}) if it.accepted else it for it in verdicts
    )


def _clip_percent(methods: Methods) -> int | None:
    """One edge's median may be its attackers', so all clip by the last round's overall median."""
    # By class, since only a check that clips by a usual length has a bound that edges can share.
    clipping = (it for it in methods.filter.checks if isinstance(it, NormCheck | Screening))
    return next((check.clip_percent for check in clipping), None)


def _norms(updates: Sequence[MeasuredUpdate]) -> dict[str, int]:
    return {it.name: it.measurement.exact["norm"] for it in updates if not it.measurement.fault}


def _reweighed(verdicts: Sequence[Verdict], new: Callable[[Verdict, int], int]) -> list[Verdict]:
    return [
        it.model_copy(update={"weights": {name: new(it, old) for name, old in it.weights.items()}})
        for it in verdicts
    ]


def _edge(update: MeasuredUpdate) -> int:
    return update.measurement.exact.get(EDGE, 0)


def _by_edge(updates: Sequence[MeasuredUpdate]) -> dict[int, list[MeasuredUpdate]]:
    edges = defaultdict(list)
    for update in updates:
        edges[_edge(update)].append(update)
    return dict(sorted(edges.items()))
