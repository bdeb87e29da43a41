"""The `[data]` table: which readings a task needs, and how they become examples."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from fedsense.spec.durations import Seconds
from fedsense.wire.records import Record

Columns = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]

CalendarTerm = Literal["hour", "weekday", "season"]


class ReadOptions(Record):
    """One person's answers about their own files. Columns go by the task's names."""

    # The task's name for a column, and its name in the file.
    columns: dict[str, str] = Field(default_factory=dict)
    # The file's time column or columns, where they are not the task's.
    time: Columns = ()
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    time_zone: str | None = None
    missing: tuple[float | str, ...] = ()


class DataSettings(Record):
    format: str = "table"
    time: Columns = ()
    step: Annotated[Seconds, Field(gt=0)] | None = None
    features: Columns = ()
    target: str | None = None
    group: str | None = None
    window: PositiveInt = 1
    # A forecast predicts each step from 1 to `horizon`. With 0, the target is a label.
    horizon: NonNegativeInt = 1
    stride: PositiveInt = 1
    transform: Literal["none", "log1p"] = "none"
    max_gap: NonNegativeInt = 3
    min_windows: PositiveInt = 32
    reference_rows: NonNegativeInt = 1000
    # A task without reference data declares these instead.
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    labels: tuple[str, ...] = ()
    # Features that are categories, with their values. An empty list takes the reference's.
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    calendar: tuple[CalendarTerm, ...] = ()
    # How to read the operator's own files: the reference and the fleet's.
    read: ReadOptions = ReadOptions()
