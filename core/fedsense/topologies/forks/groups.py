"""How groups are founded, dropped and merged from one round to the next."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from fedsense.round.contribution import Contribution
from fedsense.round.measure import fault_of
from fedsense.round.methods import Methods
from fedsense.round.report import Decision
from fedsense.round.state import ServerState
from fedsense.rules.aggregation import Term, step
from fedsense.rules.aggregation.trimmed_mean import MiddleMean
from fedsense.rules.integers import ONE
from fedsense.rules.sketches import pairwise_cosines
from fedsense.rules.verdicts import Reason
from fedsense.topologies.forks.clusters import UNEXPLAINED
from fedsense.topologies.forks.delegates import delegate_seeds
from fedsense.topologies.forks.options import ForkOptions
from fedsense.topologies.forks.split import leavers
from fedsense.wire.cluster_models import ClusterModels, GroupChoice, GroupModel
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Model
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import Update

# A group outlasts so many rounds in which too few choose it, since its members may be offline.
_MOST_IDLE = 2
# A new group's first step is a trimmed mean, as its founders were not each other's filter.
_FIRST_STEP = MiddleMean(trim_percent=34)


class Founders(NamedTuple):
    """Members of one cluster whose updates are alike, and unlike the others'."""

    cluster: int
    updates: dict[str, Update]


def find_founders(
    options: ForkOptions,
    methods: Methods,
    models: ClusterModels,
    choices: Mapping[str, GroupChoice],
    contributions: Sequence[Contribution],
) -> list[Founders]:
    def within(home: int) -> Iterator[Founders]:
        sound = {
            it.name: it.update
            for it in contributions
            if models.cluster_of(group := choices[it.name].group, it.name) == home
            and models.home_of(group) == home
            and isinstance(it.update, Update)
            and not fault_of(methods, models.model_of(home), it)
        }
        if len(names := list(sound)) < 2 * options.min_members:
            return
        cosines = pairwise_cosines([it.sections[WEIGHTS].values for it in sound.values()])
        gap = options.gap_percent * ONE // 100
        while leaving := leavers(
            cosines, [choices[name].misfit for name in names], options.min_members, gap
        ):
            yield Founders(home, {names[at]: sound[names[at]] for at in leaving})
            staying = np.delete(np.arange(len(names)), leaving)
            names, cosines = [names[at] for at in staying], cosines[np.ix_(staying, staying)]

    room = 0 if models.merged else max(options.most_groups - len(models.groups), 0)
    homes = map(models.home_of, range(len(models.groups)))
    return list(islice((each for home in homes for each in within(home)), room))


def states_by_cluster(models: ClusterModels, private: Tensors) -> list[ServerState]:
    states = [ServerState(models.model_of(at)) for at in range(len(models.groups) + 1)]
    for key, values in private.items():
        cluster, _, name = key.partition("/")
        states[int(cluster)].private[name] = values
    return states


def next_state(
    options: ForkOptions,
    methods: Methods,
    models: ClusterModels,
    states: Sequence[ServerState],
    stayers: Mapping[str, int],
    founders: Sequence[Founders],
    decision: Decision,
) -> ServerState:
    """`states` has each cluster's after the round, and `stayers` the group of each non-founder."""
    members = [[who for who, it in stayers.items() if it == at] for at in range(len(models.groups))]
    # Each group that goes on, with its members and its private state.
    kept: list[tuple[GroupModel, list[str], Tensors]] = []
    for number, group in enumerate(models.groups):
        # Nobody trains a merged group's model, so it stays as it was.
        own = states[number + 1 if number or models.is_apart else 0]
        idle = 0 if len(members[number]) >= options.min_members else group.idle + 1
        if idle <= _MOST_IDLE or not number or models.merged:
            kept.append((GroupModel(own.model, idle), members[number], own.private))
    # With no merge to come there is no use for a main model beside the groups'.
    is_apart = models.is_apart if models.merged else len(kept) > 1 and options.merge_percent > 0
    if not is_apart:
        kept[0] = GroupModel(states[0].model), members[0], {}
    kept += [
        (GroupModel(model, _MOST_IDLE), [], states[each.cluster].private)
        for each in founders
        if (model := _founded(options, models.model_of(each.cluster), each, decision))
    ]

    counted = models.rounds + 1
    merged = options.merged_after(counted, methods.settings.rounds, len(kept))
    groups = [group for group, _, _ in kept]
    if is_apart:
        drawn = delegate_seeds(
            [names for _, names, _ in kept], counted, options.min_members, merged
        )
        groups = [
            group._replace(delegate_seed=seed) for group, seed in zip(groups, drawn, strict=True)
        ]
    private = [states[0].private, *(each for _, _, each in kept)]
    return ServerState(
        ClusterModels(states[0].model, groups, counted, merged, is_apart).packed(),
        decision.tallies,
        {f"{at}/{key}": it for at, each in enumerate(private) for key, it in each.items()},
    )


def _founded(
    options: ForkOptions, model: Model, founders: Founders, decision: Decision
) -> Model | None:
    """A new group's model. It lasts one round, unless enough choose it."""
    barred = {it.name for it in decision.verdicts if it.reason in (*UNEXPLAINED, Reason.VOID)}
    alike = dict.fromkeys(model.sections, 1)
    terms = [Term(it, alike) for who, it in founders.updates.items() if who not in barred]
    return step(model, _FIRST_STEP.sum(terms)) if len(terms) >= options.min_members else None
