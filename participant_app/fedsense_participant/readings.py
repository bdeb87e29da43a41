"""A participant's own data, read as one task needs it."""

from dataclasses import dataclass
from pathlib import Path

from fedsense.data.examples import Examples
from fedsense.data.loading import load_examples
from fedsense.data.problems import Problem, find_problems
from fedsense.spec.data import ReadOptions
from fedsense.spec.published import Spec


@dataclass(frozen=True, eq=False)
class Readings:
    examples: Examples
    problems: list[Problem]

    @property
    def are_enough(self) -> bool:
        return all(problem.kind != "few" for problem in self.problems)


def read_readings(spec: Spec, path: Path, options: ReadOptions) -> Readings:
    """The spec has no say in which files are read, or how: `data.read` is the operator's own."""
    data, schema = spec.settings.data, spec.data_schema
    examples = load_examples(path, data, options, categories=schema.categories)
    return Readings(examples, find_problems(examples, data, schema.summary))


def stamp(path: Path) -> tuple[tuple[int, int], ...]:
    """It changes when the file does, or any file in the folder."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    stats = [file.stat() for file in files if file.exists()]
    return tuple((stat.st_size, stat.st_mtime_ns) for stat in stats)
