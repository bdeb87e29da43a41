"""Examples from a file or folder, in the data's own units.

`options` are the answers of the file's owner. Left out, they are the operator's (`data.read`).
`categories` is None for the operator's reference, which defines them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fedsense.data.examples import Categories, Examples
from fedsense.data.features import column_names
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.spec.family import Family

__all__ = [
    "FORMATS",
    "ReadOptions",
    "Reader",
    "Request",
    "Source",
    "column_names",
    "load_examples",
    "load_inputs",
    "load_split",
]


@dataclass(frozen=True)
class Request:
    path: Path
    data: DataSettings
    options: ReadOptions
    categories: Categories | None
    # False for prediction, which also takes examples whose future (NaN) or label ("") is unknown.
    with_targets: bool


class Source(Protocol):
    """What a reader found in a file."""

    def split(self, test_share: float) -> tuple["Source", "Source"]: ...

    def examples(self, *, with_targets: bool) -> Examples: ...


class Reader(Protocol):
    """One `data.format`."""

    def read(self, request: Request) -> Source: ...


FORMATS = Family[Reader](
    "format",
    {
        "table": "fedsense.data.series:TableReader",
        "idx": "fedsense.data.idx:IdxReader",
        "yolo": "fedsense.data.yolo:YoloReader",
    },
)


def load_examples(
    path: Path,
    data: DataSettings,
    options: ReadOptions | None = None,
    *,
    categories: Categories | None = None,
) -> Examples:
    return _read(path, data, options, categories, with_targets=True).examples(with_targets=True)


def load_split(
    path: Path,
    data: DataSettings,
    test_share: float,
    options: ReadOptions | None = None,
    *,
    categories: Categories | None = None,
) -> tuple[Examples, Examples]:
    """Training and test examples that share no reading. The test set is each group's end."""
    train, test = _read(path, data, options, categories, with_targets=True).split(test_share)
    return train.examples(with_targets=True), test.examples(with_targets=True)


def load_inputs(
    path: Path,
    data: DataSettings,
    options: ReadOptions | None = None,
    *,
    categories: Categories | None = None,
) -> Examples:
    """Every complete window, whether or not its future (NaN) or label ("") is known."""
    return _read(path, data, options, categories, with_targets=False).examples(with_targets=False)


def _read(
    path: Path,
    data: DataSettings,
    options: ReadOptions | None,
    categories: Categories | None,
    *,
    with_targets: bool,
) -> Source:
    reader = FORMATS.build(data.format)
    answers = data.read if options is None else options
    return reader.read(Request(Path(path), data, answers, categories, with_targets))
