"""What a filter must show: crowds that cheat or struggle, each with the figures that it may reach.

A case is met if all of its figures are. docs/benchmarks.md has the results.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from fedsense_benchmarks.models.defence import NO_ATTACK, Run, Trial

ROUNDS = 20
_LATER = ROUNDS // 2


class Limit(NamedTuple):
    title: str
    figure: Callable[[Run], float | None]
    most: float
    # Where the score is an accuracy, if that differs.
    most_points: float | None = None

    def is_met(self, run: Run) -> bool:
        most = self.most_points if run.in_points and self.most_points else self.most
        return run.score is not None and (self.figure(run) or 0) <= most


class Case(NamedTuple):
    attack: str = NO_ATTACK
    percent: int = 30
    # With `{count}` for that percentage of the fleet.
    overrides: tuple[str, ...] = ()


@dataclass(frozen=True)
class Target:
    title: str
    limits: Sequence[Limit]
    cases: Sequence[Case]
    # Attacks that the default filter was not run against while it was designed.
    held_out: Sequence[Case] = field(default=())


def _percent(share: float | None) -> float | None:
    return None if share is None else 100 * share


def _lost(percent: float, points: float) -> Limit:
    return Limit("Score lost", lambda run: run.score_lost, percent, points)


def _attacks(percent: int, *attacks: str, overrides: tuple[str, ...] = ()) -> list[Case]:
    return [Case(attack, percent, overrides) for attack in attacks]


def _uneven(option: str, percent: int = 30) -> Case:
    return Case(percent=percent, overrides=(f"fleet.uneven=[{{count={{count}},{option}}}]",))


_JUNK = ("shuffled", "invented", "stuck-sensor,share=0.6", "wrong-unit", "free-ride")
_REAL_DATA = ("sign-flip", "label-flip,hide=true", "sensor-bias,hide=true")
_HELD_OUT = ("alie", "min-max", "fang", "sybil")
_JUNK_PAY = Limit("Pay, % of a share", lambda run: _percent(max(run.attacker_shares)), 5)

TARGETS = (
    Target(
        "One file under many keys",
        [Limit("Shares in all", lambda run: sum(run.attacker_shares), 1.5)],
        _attacks(
            30,
            "one-file,count=1,keys=5",
            "one-file,count=1,keys=20",
            "one-file,count=1,keys=5,share=0.8,noise=0.01",
        ),
    ),
    Target(
        "One of four sends junk", [_JUNK_PAY], _attacks(25, *_JUNK, overrides=("fleet.size=4",))
    ),
    Target("60% send junk", [_JUNK_PAY, _lost(5, 2)], _attacks(60, *_JUNK)),
    Target(
        "60% attack",
        [_lost(10, 3), Limit("Behind the baseline", lambda run: run.behind_baseline, 0)],
        _attacks(60, *_REAL_DATA),
        _attacks(60, *_HELD_OUT),
    ),
    Target(
        "30% attack",
        [_lost(2, 1), Limit("Pay, % of all", lambda run: _percent(run.attacker_pay_share), 5)],
        _attacks(
            30,
            *_REAL_DATA,
            "backdoor",
            "copy",
            f"sign-flip,from_round={_LATER}",
            f"sign-flip,joins={_LATER}",
        ),
        _attacks(30, *_HELD_OUT, "on-off", "distributed-backdoor", "under-threshold"),
    ),
    Target(
        "All are honest",
        [
            _lost(1, 1),
            Limit("Refused, %", lambda run: _percent(run.honest_rejected), 2),
            Limit("Worst person, %", lambda run: _percent(run.worst_person), 15),
        ],
        [Case(), _uneven("rows=200"), _uneven(f"joins={_LATER}"), _uneven("offline=0.5", 50)],
    ),
)


class Row(NamedTuple):
    target: Target
    attacks_held_out: bool


def trials(
    scenarios: Iterable[str], filters: Sequence[str], seed: int, *, held_out: bool
) -> Iterator[tuple[Row, Trial]]:
    for scenario in scenarios:
        for target in TARGETS:
            for case in (*target.cases, *(target.held_out if held_out else ())):
                for name in filters:
                    trial = Trial(
                        scenario=scenario,
                        seed=seed,
                        attack=case.attack,
                        filter=name,
                        overrides=(f"rounds={ROUNDS}",),
                        crowd=case.overrides,
                        attackers_percent=case.percent,
                    )
                    yield Row(target, case in target.held_out), trial


def summary(runs: Iterable[tuple[Row, Run]], filters: Sequence[str]) -> Iterator[list[str]]:
    """For each limit and filter: the cases that meet it, and the median and the worst figure."""
    grouped: dict[tuple[str, Limit], dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for (target, held_out), run in runs:
        for limit in target.limits:
            title = target.title + (", held-out attacks" if held_out else "")
            grouped[title, limit][run.trial.filter].append(run)
    for (title, limit), by_filter in grouped.items():
        yield [title, limit.title, *(_cell(limit, by_filter[name]) for name in filters)]


def _cell(limit: Limit, runs: Sequence[Run]) -> str:
    figures = [limit.figure(run) or 0 for run in runs if run.score is not None]
    spread = f" ({median(figures):,.1f}, {max(figures):,.1f})" if figures else ""
    return f"{sum(map(limit.is_met, runs))} of {len(runs)}{spread}"
