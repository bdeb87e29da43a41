"""What a file alone cannot settle."""

from collections.abc import Iterable

from fedsense.errors import BadInputError

_ANSWERS_SHOWN = 7


class AmbiguousInputError(BadInputError):
    """A question for the file's owner. `ReadOptions.with_answer(option, answer)` records one."""

    def __init__(self, question: str, option: str, answers: Iterable[str]) -> None:
        self.question, self.option, self.answers = question, option, tuple(answers)
        shown = " or ".join(map(quoted, self.answers[:_ANSWERS_SHOWN]))
        more = " or another" if len(self.answers) > _ANSWERS_SHOWN else ""
        super().__init__(f"{self.sentence} Set the reading option {option} to {shown}{more}")

    @property
    def sentence(self) -> str:
        return self.question if self.question.endswith("?") else f"{self.question}."

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.question, self.option, self.answers)


class NoReadingsError(BadInputError):
    """The file has one of the task's columns, and it is empty."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column


def unreadable(problem: str) -> AmbiguousInputError:
    return AmbiguousInputError(
        f"{problem}: mend it, or leave such ones out", "unreadable", ["skip"]
    )


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
