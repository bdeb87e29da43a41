"""What a task's agent last found wrong with its data, for the app and other commands to show."""

from typing import Literal

from fedsense.data.advice import DataProblem
from fedsense.wire.records import Record


class Problems(Record):
    format: Literal[1] = 1
    # A hash of the file's path and reading options. Remedies for other ones would mislead.
    source: str
    found: tuple[DataProblem, ...]
