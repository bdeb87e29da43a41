"""Filters by attacks by scenarios, each run beside the oracle with the same attackers and seed."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from fedsense.kinds import KINDS
from fedsense.rules.defences import DEFENCES
from fedsense.spec.task_file import TaskFile, read_task_file
from fedsense.wire.records import Record
from fedsense_lab.attacks import attack_for
from fedsense_lab.drafts import with_equal_pay
from fedsense_lab.fleet import ORACLE, Fleet, assemble_fleet
from fedsense_lab.fleet_settings import FleetSettings
from fedsense_lab.results import Result, backdoor_success
from fedsense_lab.simulation import StalledError, simulate

NO_ATTACK = "none"
FIGURES = {
    "score_lost": "Score lost, points or % of MSE",
    "honest_rejected": "Honest rejected, %",
    "worst_person": "Worst honest person, %",
    "attacker_pay_share": "Attackers' pay, %",
    "backdoor_gained": "Backdoor gained, points",
}


class Trial(Record):
    """Scenario and attack are a task file and an attack's name, each with any `,KEY=VALUE`."""

    scenario: str
    seed: int
    attack: str
    filter: str
    # Added to every scenario.
    overrides: tuple[str, ...] = ()
    # More of them, in which `{count}` is `attackers_percent` of the fleet.
    crowd: tuple[str, ...] = ()
    attackers_percent: int = 30


class Run(Record):
    trial: Trial
    # None where the filter refused so much that the task stalled.
    score: float | None
    oracle_score: float
    # Against the oracle: points of accuracy, or percent of MSE.
    score_lost: float | None = None
    in_points: bool = False
    # The same, against the task's baseline.
    behind_baseline: float | None = None
    honest_rejected: float | None = None
    worst_person: float | None = None
    attacker_pay_share: float | None = None
    # Each attacker's pay, over an honest member's mean.
    attacker_shares: tuple[float, ...] = ()
    backdoor_success: float | None = None
    oracle_backdoor_success: float | None = None


class Cell(NamedTuple):
    """A filter under one attack: means over seeds, in points or percent, and the worst person."""

    scenario: str
    filter: str
    attack: str
    seeds: int
    stalled: int
    score_lost: float | None
    honest_rejected: float | None
    worst_person: float | None
    attacker_pay_share: float | None
    backdoor_gained: float | None

    def counts_for(self, figure: str) -> bool:
        """Attackers who hold back until they pass are paid by design. Only their damage counts."""
        holds_back = self.attack.startswith("under-threshold") or "rehearse=true" in self.attack
        excused = holds_back and figure == "attacker_pay_share"
        return getattr(self, figure) is not None and not excused


class TrialRunner:
    """Runs trials. Those that its log holds already are not run again."""

    def __init__(self, log: Path | None = None) -> None:
        self._log = log
        lines = log.read_bytes().splitlines() if log and log.exists() else []
        logged = [Run.parse(line, str(log)) for line in lines]
        self.runs = {run.trial: run for run in logged}
        self._sizes: dict[tuple[str, ...], int] = {}
        self._oracles: dict[object, Result] = {}

    def run(self, trial: Trial) -> Run:
        if trial not in self.runs:
            run = self.runs[trial] = self._simulate(trial)
            if self._log:
                with self._log.open("ab") as log:
                    log.write(run.to_bytes() + b"\n")
        return self.runs[trial]

    def _simulate(self, trial: Trial) -> Run:
        fleet = self._fleet(trial)
        oracle = self._oracle(trial, fleet)
        try:
            result = simulate(fleet)
        except StalledError:
            return Run(trial=trial, score=None, oracle_score=oracle.score)
        assert oracle.model is not None
        lower_is_better = KINDS.member(fleet.draft.definition.settings.kind).goal == "lower"

        def behind(other: float) -> float:
            return 100 * (result.score / other - 1 if lower_is_better else other - result.score)

        honest = [member for member in result.members if not member.attack]
        # One token stands in for the share where the honest got nothing.
        share = fmean(member.tokens for member in honest) or 1
        return Run(
            trial=trial,
            score=result.score,
            oracle_score=oracle.score,
            score_lost=behind(oracle.score),
            in_points=not lower_is_better,
            behind_baseline=behind(oracle.baseline),
            attacker_shares=tuple(it.tokens / share for it in result.members if it.attack),
            honest_rejected=result.honest_rejected,
            worst_person=max(member.rejected / member.rounds for member in honest),
            attacker_pay_share=result.attacker_pay_share,
            backdoor_success=result.backdoor_success,
            oracle_backdoor_success=backdoor_success(fleet, oracle.model),
        )

    def _oracle(self, trial: Trial, fleet: Fleet) -> Result:
        """Its model depends on who attacks and when, and not on how."""
        rounds = range(1, fleet.draft.definition.settings.rounds + 1)
        schedule = tuple(
            (site.name, len(site.train), number)
            for site in fleet.sites
            for number in rounds
            if site.online_in(number) and not site.attacks_in(number)
        )
        key = (trial.scenario, trial.overrides, trial.seed, schedule)
        if key not in self._oracles:
            self._oracles[key] = simulate(
                replace(fleet, draft=with_equal_pay(fleet.draft, "none"), oracle=True)
            )
        return self._oracles[key]

    def _fleet(self, trial: Trial) -> Fleet:
        count = self._size(trial) * trial.attackers_percent // 100
        task = _task_file(trial, count, f"defence.name={json.dumps(trial.filter)}")
        return assemble_fleet(task, simulated=True)

    def _size(self, trial: Trial) -> int:
        key = (trial.scenario, *trial.overrides, *trial.crowd)
        if key not in self._sizes:
            fleet = assemble_fleet(_task_file(trial, 0, "fleet.attackers=[]"), simulated=True)
            self._sizes[key] = len(fleet.active)
        return self._sizes[key]


def refuse_mistakes(trials: Iterable[Trial]) -> None:
    """A wrong file, name or option is refused now, and not after hours of runs."""
    for trial in trials:
        if trial.filter != ORACLE:
            DEFENCES.member(trial.filter)
        task = _task_file(trial, 1)
        for attackers in FleetSettings.parse(task.fleet, "task", within="fleet").attackers:
            attack_for(attackers, task.folder)


def _attackers(trial: Trial, count: int) -> str:
    name, *options = trial.attack.split(",")
    if name == NO_ATTACK:
        return "fleet.attackers=[]"
    if not any(option.startswith("count=") for option in options):
        options.append(f"count={count}")
    return f"fleet.attackers=[{{attack={json.dumps(name)},{','.join(options)}}}]"


def _task_file(trial: Trial, count: int, *more: str) -> TaskFile:
    path, *overrides = trial.scenario.split(",")
    crowd = [each.replace("{count}", str(count)) for each in trial.crowd]
    crowd += [f"fleet.seed={trial.seed}", _attackers(trial, count)]
    return read_task_file(Path(path), [*trial.overrides, *overrides, *crowd, *more])


def cells(runs: Iterable[Run]) -> list[Cell]:
    grouped = defaultdict(list)
    for run in runs:
        path, *overrides = run.trial.scenario.split(",")
        scenario = " ".join([Path(path).stem, *overrides])
        grouped[scenario, run.trial.filter, run.trial.attack].append(run)
    return [
        Cell(
            *key,
            seeds=len(group),
            stalled=sum(run.score is None for run in group),
            score_lost=_mean([run.score_lost for run in group], 1),
            honest_rejected=_mean([run.honest_rejected for run in group]),
            worst_person=_mean([max((run.worst_person or 0) for run in group)]),
            attacker_pay_share=_mean([run.attacker_pay_share for run in group]),
            backdoor_gained=_mean([_backdoor_gained(run) for run in group]),
        )
        for key, group in grouped.items()
    ]


def worst_cases(found: Sequence[Cell]) -> Iterator[list[str]]:
    """For each scenario and filter, each figure under the attack that makes it worst."""
    for key in dict.fromkeys((cell.scenario, cell.filter) for cell in found):
        group = [cell for cell in found if (cell.scenario, cell.filter) == key]
        stalled = sum(cell.stalled for cell in group)
        runs = f"{sum(cell.seeds for cell in group)}" + (f" ({stalled} stalled)" if stalled else "")
        yield [*key, runs, *(_worst(group, figure) for figure in FIGURES)]


def _worst(group: Sequence[Cell], figure: str) -> str:
    values = [(getattr(cell, figure), cell.attack) for cell in group if cell.counts_for(figure)]
    if not values:
        return ""
    value, attack = max(values)
    return f"{value:.1f} ({attack})" if round(value, 1) > 0 else f"{value:.1f}"


def _backdoor_gained(run: Run) -> float | None:
    if run.backdoor_success is None or run.oracle_backdoor_success is None:
        return None
    return run.backdoor_success - run.oracle_backdoor_success


def _mean(values: Sequence[float | None], times: int = 100) -> float | None:
    known = [value for value in values if value is not None]
    return times * fmean(known) if known else None
