"""A problem as its owner is told of it: what was seen, when, and which options would mend it."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Literal

from fedsense.data.questions import AmbiguousInputError, NoReadingsError
from fedsense.spec.data import ReadOptions
from fedsense.wire.records import Record

Kind = Literal["few", "dead", "stuck", "counter", "unit", "range", "category", "question"]

_MOST_ANSWERS = 8
# For each option, the answers whose own spelling would tell a newcomer little.
_IN_WORDS = {
    "decimal": {".": "A point: 1.5", ",": "A comma: 1,5"},
    "separator": {"comma": "Two numbers", "none": "One number"},
    "unreadable": {"skip": "Leave them out"},
    "uneven_rows": {
        "keep": "Keep them",
        "skip": "Leave them out",
        "row-names": "The first cell names the row",
    },
    "date_order": {
        "day-first": "Day first",
        "month-first": "Month first",
        "year-first": "Year first",
    },
    "repeats": {
        "average": "Average them",
        "sum": "Add them up",
        "first": "Keep the first",
        "last": "Keep the last",
    },
    "quantities": {
        "level": "A level, such as power",
        "amount": "An amount in each interval",
        "counter": "A running total, as on a meter",
    },
    "stamps": {"start": "The start of its interval", "end": "The end of its interval"},
    "time_unit": {
        "s": "Seconds",
        "ms": "Milliseconds",
        "us": "Microseconds",
        "ns": "Nanoseconds",
        "min": "Minutes",
        "h": "Hours",
        "spreadsheet-days": "Days, as a spreadsheet counts them",
    },
    "gaps": {"zero": "It was zero", "missing": "It is not known"},
    "encoding": {
        "cp1252": "Western European (cp1252)",
        "utf-16": "Unicode (UTF-16)",
        "cp1250": "Central European (cp1250)",
        "cp1251": "Cyrillic (cp1251)",
        "gb18030": "Chinese (GB 18030)",
        "shift_jis": "Japanese (Shift JIS)",
        "euc_kr": "Korean (EUC-KR)",
    },
    "where": {"*": "Average them all"},
    "sheet": {"*": "Average them all"},
}


class Span(Record):
    """Both ends count. They are ISO times on the file's clock, or else the numbers of lines."""

    start: str | int
    end: str | int

    @property
    def words(self) -> str:
        if isinstance(self.start, int):
            return f"line {self.start} to {self.end}"
        return span_in_words(self.answer.value)

    @property
    def when(self) -> str:
        return f"from {self.words}" if " to " in self.words else f"on {self.words}"

    @property
    def answer(self) -> "Answer":
        """The one that leaves it out."""
        if isinstance(self.start, int):
            return Answer(option="leave_out_lines", value=f"{self.start}-{self.end}")
        return Answer(option="leave_out", value=f"{self.start}/{self.end}")


class Answer(Record):
    """What `ReadOptions.with_answer` takes."""

    option: str
    value: str


class Remedy(Record):
    """One way to mend a problem, which takes all of its answers."""

    label: str
    answers: tuple[Answer, ...]

    def applied_to(self, options: ReadOptions) -> ReadOptions:
        for answer in self.answers:
            options = options.with_answer(answer.option, answer.value)
        return options


class DataProblem(Record):
    kind: Kind
    column: str | None
    message: str
    # Empty where it is the whole file's, or the readings are too scattered to list.
    spans: tuple[Span, ...] = ()
    # The likeliest first.
    remedies: tuple[Remedy, ...] = ()


def remedy(label: str, option: str, value: str) -> Remedy:
    return Remedy(label=label, answers=(Answer(option=option, value=value),))


def as_problem(asked: AmbiguousInputError) -> DataProblem:
    """A few of many answers might all be wrong, so then none is offered."""
    offered = choices(asked.option, asked.answers) if len(asked.answers) <= _MOST_ANSWERS else []
    remedies = tuple(remedy(words, asked.option, answer) for answer, words in offered)
    return DataProblem(kind="question", column=None, message=asked.sentence, remedies=remedies)


def as_dead(error: NoReadingsError) -> DataProblem:
    message = f"{error}. Check the sensor, or choose another column."
    return DataProblem(kind="dead", column=error.column, message=message)


def choices(option: str, answers: Sequence[str] | None = None) -> list[tuple[str, str]]:
    """Each answer with its words. Without `answers`, all of the option's fixed ones."""
    words = _IN_WORDS.get(option.partition(".")[0], {})
    return [(each, words.get(each, each)) for each in (words if answers is None else answers)]


def span_in_words(span: str) -> str:
    words = re.sub(r"1970-\d\d-\d\d", _day_of_recording, span).replace("T", " ")
    start, slash, end = words.partition("/")
    return f"{start or 'the start'} to {end or 'the end'}" if slash and start != end else start


def _day_of_recording(found: re.Match[str]) -> str:
    """Times that count from a recording's start are held as times of the year 1970."""
    return f"day {date.fromisoformat(found[0]).timetuple().tm_yday}"
