"""A participant's own data, read as one task needs it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fedsense.data.advice import DataProblem, as_dead
from fedsense.data.examples import Examples
from fedsense.data.problems import find_problems
from fedsense.data.questions import NoReadingsError
from fedsense.privacy.floor import shortfall
from fedsense.spec.data import ReadOptions
from fedsense.spec.published import Spec
from fedsense_participant.feeds import has_rows, read_as_it_stands
from fedsense_participant.feeds.sensors import is_sensor_folder

_NOTHING_YET = DataProblem(kind="few", column=None, message="The sensor has sent no readings yet.")


@dataclass(frozen=True, eq=False)
class Readings:
    windows: int
    problems: list[DataProblem]
    # None unless there are enough to train on.
    examples: Examples | None
    # All that were read, however few.
    as_read: Examples | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return () if self.as_read is None else self.as_read.notes


def read_readings(spec: Spec, path: Path, options: ReadOptions) -> Readings:
    """The spec has no say in which files are read, or how: `data.read` is the operator's own."""
    from fedsense.data.loading import load_examples  # It loads polars.

    if is_silent_sensor(path):
        return Readings(0, [_NOTHING_YET], None)
    data, schema = spec.settings.data, spec.data_schema
    load = partial(load_examples, path, data, categories=schema.categories)
    try:
        examples = read_as_it_stands(load, path, options)
    except NoReadingsError as error:
        return Readings(0, [as_dead(error)], None)
    problems = find_problems(examples, data, schema.summary)
    is_enough = len(examples) >= data.min_windows
    if is_enough and (lack := shortfall(spec, examples)):
        is_enough, problems = False, [DataProblem(kind="few", column=None, message=lack), *problems]
    return Readings(len(examples), problems, examples if is_enough else None, examples)


def is_silent_sensor(path: Path) -> bool:
    return is_sensor_folder(path) and not has_rows(path)
