"""Coalitions and forks, each beside FedAvg with the same data, seed and rounds of training."""

from collections.abc import Mapping, Sequence
from itertools import chain, combinations
from pathlib import Path
from statistics import fmean
from time import process_time
from typing import Any

from fedsense.errors import BadInputError
from fedsense.spec.seeds import generator
from fedsense.spec.settings import DefenceChoice, TopologyChoice
from fedsense.spec.task_file import read_task_file
from fedsense.topologies.coalitions.formation import Coalition, Formation
from fedsense.topologies.coalitions.grid import Profile
from fedsense.topologies.coalitions.topology import Coalitions, coalitions_of
from fedsense_lab.drivers.coalitions import positions
from fedsense_lab.fleet import Fleet, assemble_fleet
from fedsense_lab.results import Result
from fedsense_lab.simulation import simulate

_SMALL_CASES, _SMALL = 20, 9


def measure_forks(file: Path, overrides: Sequence[str], seed: int) -> dict[str, Any]:
    fleet = _fleet(file, overrides, "forks", seed)
    forked, seconds = _timed(fleet)
    plain, plain_seconds = _timed(_as_star(fleet))
    unfiltered, _ = _timed(_as_star(fleet, defence=DefenceChoice(name="none")))
    count = fleet.settings.populations.count if fleet.settings.populations else 1
    planted = [[site.name for site in fleet.sites[at::count]] for at in range(count)]
    assert forked.topology is not None
    return {
        "groups": len(forked.topology.groups),
        "as_planted": sorted(forked.topology.groups) == sorted(planted),
        forked.metric: {
            "own_group": forked.score,
            "merged": forked.topology.merged_score,
            "fedavg": plain.score,
            "fedavg_unfiltered": unfiltered.score,
        },
        "honest_rejected": {"forks": forked.honest_rejected, "fedavg": plain.honest_rejected},
        "cpu_seconds_a_round": {"forks": seconds, "fedavg": plain_seconds},
    }


def measure_coalitions(
    file: Path, overrides: Sequence[str], seed: int, sizes: Sequence[int]
) -> dict[str, Any]:
    fleet = _fleet(file, overrides, "coalitions", seed)
    rules, spots = coalitions_of(fleet.draft.definition), positions(fleet)
    profiles = {site.address: Profile.of(site.train, *spots[site]) for site in fleet.active}
    formation = Formation(rules, profiles, rules.most_members)
    formed, (peers, seconds) = formation.stable(), _timed(fleet)
    # The first of the coalitions' rounds trains nothing.
    rounds, unfiltered = fleet.draft.definition.settings.rounds - 1, DefenceChoice(name="none")
    central, central_seconds = _timed(_as_star(fleet, rounds=rounds, defence=unfiltered))
    assert peers.topology is not None
    return {
        "coalitions": " ".join(str(len(each)) for each in formed),
        "stable": is_stable(formation, formed, rules.most_members),
        "small_cases": _against_search(rules, profiles, seed),
        "daily_cost": peers.topology.daily_cost,
        "mse": {"peers": peers.score, "fedavg": central.score, "persistence": peers.baseline},
        "honest_rejected": peers.honest_rejected,
        "cpu_seconds_a_round": {"peers": seconds, "fedavg": central_seconds},
        "cpu_seconds_to_form": {
            str(size): _time_to_form(rules, list(profiles.values()), size, fleet) for size in sizes
        },
    }


def is_stable(formation: Formation, coalitions: Sequence[Coalition], largest: int) -> bool:
    """Whether no merge of any number of them gains, nor any way to split one."""
    merges = chain.from_iterable(combinations(coalitions, n) for n in range(2, largest + 1))
    for parts in merges:
        whole = tuple(sorted(chain.from_iterable(parts)))
        if len(whole) <= largest and formation.cost(whole) < formation.total(parts):
            return False
    return all(formation.total(formation.cheapest(it)) == formation.cost(it) for it in coalitions)


def _against_search(
    rules: Coalitions, profiles: Mapping[str, Profile], seed: int
) -> dict[str, float]:
    """On a microgrid and those nearest to it, the share of the best partition's saving."""
    shares = []
    for at in generator(seed, "small cases").permutation(len(profiles))[:_SMALL_CASES]:
        centre = list(profiles.values())[at]
        distances = {
            who: (it.east - centre.east) ** 2 + (it.north - centre.north) ** 2
            for who, it in profiles.items()
        }
        members = tuple(sorted(sorted(distances, key=distances.__getitem__)[:_SMALL]))
        formation = Formation(rules, {who: profiles[who] for who in members}, rules.most_members)
        alone = formation.total((who,) for who in members)
        best = alone - formation.total(formation.cheapest(members))
        shares.append((alone - formation.total(formation.stable())) / best if best else 1.0)
    optimal = sum(share == 1 for share in shares)
    return {"count": len(shares), "optimal": optimal, "mean": fmean(shares), "worst": min(shares)}


def _time_to_form(rules: Coalitions, homes: Sequence[Profile], size: int, fleet: Fleet) -> float:
    """The fleet's profiles over and over, on a map of the same density."""
    side = round(fleet.settings.spacing * size**0.5)
    spots = generator(fleet.settings.seed, "many").integers(0, side + 1, (size, 2)).tolist()
    profiles = {
        f"{at:06}": homes[at % len(homes)].model_copy(update={"east": east, "north": north})
        for at, (east, north) in enumerate(spots)
    }
    started = process_time()
    rules.form(profiles)
    return process_time() - started


def _fleet(file: Path, overrides: Sequence[str], topology: str, seed: int) -> Fleet:
    task = read_task_file(file, [f'topology.name="{topology}"', *overrides, f"fleet.seed={seed}"])
    if task.settings.topology.name != topology:
        raise BadInputError(f"this benchmark is of the {topology} topology")
    return assemble_fleet(task, simulated=True)


def _as_star(fleet: Fleet, **changes: object) -> Fleet:
    return fleet.with_settings(topology=TopologyChoice(), **changes)


def _timed(fleet: Fleet) -> tuple[Result, float]:
    started = process_time()
    result = simulate(fleet)
    return result, (process_time() - started) / result.rounds
