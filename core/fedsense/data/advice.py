"""A problem as its owner is told of it: what was seen, when, and which options would mend it."""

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
        "counter": "A running total",
        "amount": "An amount in each interval",
    },
    "gaps": {"zero": "It was zero", "missing": "It is not known"},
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


def remedy(label: str, option: str, *values: str) -> Remedy:
    return Remedy(label=label, answers=tuple(Answer(option=option, value=it) for it in values))


def as_problem(asked: AmbiguousInputError) -> DataProblem:
    """A few of many answers might all be wrong, so then none is offered."""
    answers = asked.answers if len(asked.answers) <= _MOST_ANSWERS else ()
    remedies = tuple(
        remedy(answer_in_words(each, asked.option), asked.option, each) for each in answers
    )
    return DataProblem(
        kind="question", column=None, message=f"{asked.question}.", remedies=remedies
    )


def as_dead(error: NoReadingsError) -> DataProblem:
    message = f"{error}. Check the sensor, or choose another column."
    return DataProblem(kind="dead", column=error.column, message=message)


def answer_in_words(answer: str, option: str) -> str:
    return _IN_WORDS.get(option.partition(".")[0], {}).get(answer, answer)


def span_in_words(span: str) -> str:
    # Times that count from a recording's start are held as times of the year 1970.
    start, slash, end = span.replace("1970-01-01T", "").replace("T", " ").partition("/")
    return f"{start or 'the start'} to {end or 'the end'}" if slash else start
