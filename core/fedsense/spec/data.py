"""The `[data]` table: which readings a task needs, and how they become examples."""

import codecs
import math
from collections import Counter
from difflib import get_close_matches
from string import punctuation
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    NonNegativeInt,
    PositiveInt,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from fedsense.errors import BadInputError
from fedsense.spec.corrections import parse_bounds, parse_codes, parse_lines
from fedsense.spec.durations import Seconds
from fedsense.spec.format_1 import KEYS
from fedsense.spec.spans import parse_span
from fedsense.wire.records import Record, suggest

Columns = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]

CalendarTerm = Literal["hour", "weekday", "season"]
# What a column's numbers are: a value at a moment, an amount over an interval, a running total,
# a direction, or one of a few names.
Quantity = Literal["level", "amount", "counter", "angle", "category"]

MOST_STEPS_AHEAD = 10_000

# With "none", a line is one cell.
SEPARATORS = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "space": " ",
    "pipe": "|",
    "none": "\x1f",
}

_IMAGES = ("idx", "yolo")


class ReadOptions(Record):
    """One person's answers about their own files. Whatever is left out is worked out or asked."""

    # These five go by the task's name for each column.
    columns: dict[str, str] = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    counters: Columns = ()
    # What the person's own column is, and whether it means zero where an amount has no reading.
    quantities: dict[str, Literal["level", "amount", "counter"]] = Field(default_factory=dict)
    gaps: dict[str, Literal["zero", "missing"]] = Field(default_factory=dict)
    # Whether a row's time is the start or the end of the interval that its amounts cover.
    stamps: Literal["start", "end"] | None = None
    # Corrections of one column: a factor, its own error codes, and what its readings lie within.
    scale: dict[str, float] = Field(default_factory=dict)
    codes: dict[str, str] = Field(default_factory=dict)
    keep: dict[str, str] = Field(default_factory=dict)

    time: Columns = ()
    time_unit: Literal["s", "ms", "us", "ns", "min", "h", "spreadsheet-days"] | None = None
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    time_zone: str | None = None
    # For sensors that report only changes: how long a reading stays true.
    hold: Seconds = 0
    # Spans of time, such as "2025-03-03/2025-03-09".
    leave_out: Columns = ()
    # Spans of lines, such as "10-200", for a task without times.
    leave_out_lines: Columns = ()
    # What to make of different readings that have the same time.
    repeats: Literal["average", "sum", "first", "last"] | None = None

    decimal: Literal[".", ","] | None = None
    # By default, the usual codes, where they stand far apart from a column's readings.
    missing: tuple[float | str, ...] | None = None
    unreadable: Literal["refuse", "skip"] = "refuse"

    # A logger is still writing, so a last line without its line end may be cut short.
    growing: bool = False
    encoding: str = "utf-8"
    # One character, or a name from SEPARATORS.
    separator: str | None = None
    # For rows with more or fewer cells than the header has names.
    uneven_rows: Literal["keep", "skip", "row-names"] | None = None
    header_row: PositiveInt | None = None
    # A workbook's sheet, or files in a folder or archive. May be a pattern such as "2024-*".
    sheet: str | None = None
    # Long form: the column that says what each row measures, and the column of values.
    long_form: Columns = Field(default=(), max_length=2)
    # Keep only the rows that have these values. "*" keeps all.
    where: dict[str, str] = Field(default_factory=dict)

    @field_validator("time_zone")
    @classmethod
    def _zone_exists(cls, zone: str | None) -> str | None:
        if zone is not None and zone not in (known := available_timezones()):
            nearest = get_close_matches(zone, known, n=1) or ["Europe/Rome"]
            raise ValueError(f"{zone!r} is not the name of a time zone, such as {nearest[0]!r}")
        return zone

    @field_validator("leave_out")
    @classmethod
    def _spans_are_spans(cls, spans: tuple[str, ...]) -> tuple[str, ...]:
        for span in spans:
            parse_span(span)
        return tuple(dict.fromkeys(spans))

    @field_validator("separator")
    @classmethod
    def _separator_by_name(cls, given: str | None) -> str | None:
        if given is None:
            return None
        names = {mark: name for name, mark in SEPARATORS.items()} | {"\\t": "tab"}
        name = names.get(given, given.lower())
        if name in SEPARATORS or (len(name) == 1 and name in punctuation and name != '"'):
            return name
        raise ValueError(f"{given!r} is not a punctuation mark, or one of {', '.join(SEPARATORS)}")

    @field_validator("leave_out_lines")
    @classmethod
    def _lines_are_lines(cls, spans: tuple[str, ...]) -> tuple[str, ...]:
        for span in spans:
            parse_lines(span)
        return tuple(dict.fromkeys(spans))

    @field_validator("codes", "keep")
    @classmethod
    def _numbers_are_numbers(cls, given: dict[str, str], field: ValidationInfo) -> dict[str, str]:
        for text in given.values():
            (parse_codes if field.field_name == "codes" else parse_bounds)(text)
        return given

    @field_validator("scale")
    @classmethod
    def _no_factor_is_zero(cls, factors: dict[str, float]) -> dict[str, float]:
        if 0 in factors.values():
            raise ValueError("a factor of 0 would leave no readings")
        return factors

    @field_validator("encoding")
    @classmethod
    def _encoding_exists(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding, such as 'cp1252'") from None
        return codecs.lookup(encoding).name

    @model_serializer(mode="wrap", when_used="json")
    def _later_options_only_if_used(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Enrolments hold these too, and stay in their first format until one is."""
        first, fields = KEYS["settings.data.read"].split(), type(self).model_fields
        return {
            key: value
            for key, value in dump(self).items()
            if key in first
            or getattr(self, key) != fields[key].get_default(call_default_factory=True)
        }

    def quantity(self, name: str) -> Quantity | None:
        """What the person says that their column for one of the task's is."""
        return self.quantities.get(name, "counter" if name in self.counters else None)

    def with_answer(self, option: str, answer: str) -> Self:
        """`option` is a key, or "key.name" for a table. An answer to a list is added to it."""
        fields = self.model_dump()
        key, _, name = option.partition(".")
        known = getattr(self, key) if key in type(self).model_fields else None
        if isinstance(known, dict) and name:
            fields[key] = known | {name: answer}
        elif isinstance(known, tuple) or key == "missing":
            fields[key] = (*(known or ()), answer)
        else:
            fields[option] = answer
        return self.parse(fields, "reading options")

    def without(self, option: str) -> Self:
        """With the answer to one option, or to one "key.name" of a table, taken back."""
        key, _, name = option.partition(".")
        if key not in (fields := self.model_dump()):
            raise BadInputError(f"{key!r} is not a reading option{suggest(key, list(fields))}")
        if name and isinstance(fields[key], dict):
            fields[key].pop(name, None)
        else:
            del fields[key]
        return self.parse(fields, "reading options")


class Bounds(Record):
    """The least and the most that a quantity can be. A list is `[min, max]`, and may hold `inf`."""

    min: float | None = None
    max: float | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _a_pair_will_do(cls, given: Any, parse: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(given, list | tuple) and len(given) == 2:
            ends = zip(("min", "max"), given, (-math.inf, math.inf), strict=True)
            given = {key: end for key, end, endless in ends if end != endless}
        bounds = parse(given)
        if bounds.span[0] >= bounds.span[1]:
            raise ValueError("min must be below max")
        return bounds

    @property
    def span(self) -> tuple[float, float]:
        return (
            -math.inf if self.min is None else self.min,
            math.inf if self.max is None else self.max,
        )

    def __str__(self) -> str:
        ends = {"at least": self.min, "at most": self.max}
        return " and ".join(f"{words} {end:g}" for words, end in ends.items() if end is not None)


class ColumnSummary(Record):
    """The 1st, 50th and 99th percentile, and the share of steps that repeat the one before."""

    low: float
    median: float
    high: float
    unchanged: float
    # The 90th percentile in each month of the year, from 1 to 12, that has enough readings.
    months: dict[int, float] = Field(default_factory=dict)
    # The share of changes that are falls, which is small for a running total.
    falls: float | None = None


class Summary(Record):
    """What the reference's numbers look like, for participants to hold their own against."""

    columns: dict[str, ColumnSummary] = Field(default_factory=dict)


class DataSettings(Record):
    format: str = "table"
    time: Columns = ()
    step: Annotated[Seconds, Field(gt=0)] | None = None
    features: Columns = ()
    target: str | None = None
    group: str | None = None
    window: PositiveInt = Field(default=1, le=1_000_000)
    # A forecast predicts each step from 1 to `horizon`. With 0, the target is a label.
    horizon: NonNegativeInt = Field(default=1, le=MOST_STEPS_AHEAD)
    stride: PositiveInt = Field(default=1, le=1_000_000)
    transform: Literal["none", "log1p"] = "none"
    max_gap: NonNegativeInt = Field(default=3, le=1_000_000)
    # Photographs are scaled to fit a square with this side.
    image_size: int = Field(default=320, ge=64, le=1280, multiple_of=32)
    min_windows: PositiveInt = 32
    reference_rows: NonNegativeInt = 1000
    shared_rows: NonNegativeInt = Field(
        default=0,
        title="Examples to make public",
        description="They are drawn from the readings that you uploaded, and anyone can read them. "
        "Everyone trains on them beside their own, which helps where data is skewed.",
    )
    # A task without reference data declares these instead.
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    labels: tuple[str, ...] = ()
    # Features that are categories, with their values. An empty list takes the reference's.
    categories: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    calendar: tuple[CalendarTerm, ...] = ()
    # The unit of a column, into which everyone's readings are converted.
    units: dict[str, str] = Field(default_factory=dict)
    # Amounts such as energy or rain, which add up over a step instead of being averaged.
    totals: Columns = ()
    # What each column is. Those left out are inferred, and written here at publication.
    quantities: dict[str, Quantity] = Field(default_factory=dict)
    # Forecasts keep within these. They too are inferred where they are left out.
    bounds: dict[str, Bounds] = Field(default_factory=dict)
    # How to read the operator's own files: the reference and the fleet's.
    read: ReadOptions = ReadOptions()

    @model_validator(mode="after")
    def _keys_name_the_columns(self) -> Self:
        if repeated := [name for name, count in Counter(self.features).items() if count > 1]:
            raise ValueError(f"features lists {repeated[0]!r} twice")
        measured = set(self.measured)
        for key in ("categories", "units", "totals", "quantities", "bounds"):
            for name in getattr(self, key):
                if name not in measured:
                    hint = suggest(name, list(self.measured))
                    raise ValueError(f"{key}: {name!r} is not a feature or the target{hint}")
        if self.calendar and not self.time:
            raise ValueError("calendar needs time, the column that gives each row's date")
        return self

    @model_validator(mode="after")
    def _quantities_agree(self) -> Self:
        for name, quantity in self.quantities.items():
            if name in self.totals and quantity not in ("amount", "counter"):
                raise ValueError(f"quantities: {name!r} is under totals, so it is an amount")
            if name in self.categories and quantity != "category":
                raise ValueError(f"quantities: {name!r} is under categories, so it is a category")
        for name in self.bounds:
            if self.stated(name) in ("angle", "category"):
                raise ValueError(f"bounds: {name!r} is an angle or a category, which has none")
        return self

    def stated(self, name: str) -> Quantity | None:
        """What the task says that a column is, in any of the three keys that can say so."""
        if name in self.categories or (name == self.target and not self.horizon):
            return "category"
        return self.quantities.get(name, "amount" if name in self.totals else None)

    @property
    def has_columns(self) -> bool:
        """Whether examples are made of named columns: a table's, or a plug-in's that gives one."""
        return self.format == "table" or (self.format not in _IMAGES and bool(self.features))

    @property
    def measured(self) -> tuple[str, ...]:
        """The features, and then the target if it is not one of them."""
        return tuple(dict.fromkeys(name for name in (*self.features, self.target) if name))
