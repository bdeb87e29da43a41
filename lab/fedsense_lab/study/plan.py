"""The `[study]` table of a task file, and the trials that it asks for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import Field

from fedsense.spec.task_file import TaskFile
from fedsense.wire.records import Record
from fedsense_lab.fleet import Fleet, assemble_fleet
from fedsense_lab.fleet_settings import PartitionName
from fedsense_lab.study.report import ARMS, Comparison, compare
from fedsense_lab.study.trial import RunKey, run_trial

_HIGHEST_RATE = 10


class StudySettings(Record):
    # By default the fleet's own.
    partitions: tuple[PartitionName, ...] = ()
    seeds: int = Field(3, ge=1, le=100)
    # By default train.lr, a third of it and three times it.
    lr: tuple[Annotated[float, Field(gt=0, le=_HIGHEST_RATE)], ...] = Field((), max_length=20)


@dataclass(frozen=True)
class Study:
    task: TaskFile
    seeds: list[int]
    rates: list[float]
    # Each partition's fleet under the first seed.
    fleets: dict[str, Fleet]

    @classmethod
    def of(cls, task: TaskFile) -> Self:
        """Refuses a partition that the data cannot give, before any training starts."""
        settings = StudySettings.parse(task.study, "task", within="study")
        changes = [{"partition": name} for name in settings.partitions] or [{}]
        fleets = [_fleet(task, **change) for change in changes]
        lr, first = task.settings.train.lr, fleets[0].settings.seed
        rates = settings.lr or [float(f"{min(lr * by, _HIGHEST_RATE):.3g}") for by in (1 / 3, 1, 3)]
        seeds = list(range(first, first + settings.seeds))
        return cls(task, seeds, sorted({*rates}), {at.settings.partition: at for at in fleets})

    @property
    def runs(self) -> int:
        """How often the task's work is done in all."""
        return len(self.fleets) * len(ARMS) * (len(self.rates) + len(self.seeds) - 1)

    def comparisons(self, on_run: Callable[[float], object]) -> Iterator[Comparison]:
        """Rates are tuned under the first seed, and the round to stop at under each."""
        for partition, fleet in self.fleets.items():
            trials = [run_trial(fleet, self.rates, {}, on_run)]
            tuned: dict[RunKey, float] = {who: run.lr for who, run in trials[0].runs.items()}
            for seed in self.seeds[1:]:
                again = _fleet(self.task, partition=partition, seed=seed)
                trials.append(run_trial(again, self.rates, tuned, on_run))
            yield compare(partition, trials)


def _fleet(task: TaskFile, **changes: object) -> Fleet:
    fleet = task.fleet and task.fleet | changes
    if changes.get("partition") == "file" != task.fleet.get("partition", "file"):
        # A size that was meant for another partition says nothing about the files.
        fleet = {key: value for key, value in fleet.items() if key != "size"}
    return assemble_fleet(replace(task, fleet=fleet), simulated=True)
