"""The `--read` options that are printed with a warning or a question, pasted as they stand."""

import shlex

import pytest

from fedsense.data.advice import DataProblem, Remedy, Span, remedy
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from fedsense.spec.data import ReadOptions
from fedsense_cli.advice import advice, hinting_at_read_option
from fedsense_cli.options import with_answers

NAME = "T (h=2.0 m) $(id) it's"


def pasted(options, mend):
    problem = DataProblem(kind="unit", column=NAME, message="", remedies=(mend,))
    words = shlex.split(advice([problem], "command")[0].splitlines()[-1])
    return with_answers(options, tuple(words[2::2]))


def test_a_column_may_have_any_name():
    assert pasted(ReadOptions(), remedy("", f"units.{NAME}", "°F")).units == {NAME: "°F"}


def test_the_spans_of_two_warnings_add_up_and_can_be_taken_back():
    options = ReadOptions(units={"t": "°F", "p": "Pa"})
    for day in ("2025-03-03", "2025-03-09", "2025-03-03"):
        options = pasted(options, Remedy(label="", answers=(Span(start=day, end=day).answer,)))
    assert options.leave_out == ("2025-03-03/2025-03-03", "2025-03-09/2025-03-09")
    assert with_answers(options, ("leave_out=", "units.t=")) == ReadOptions(units={"p": "Pa"})
    with pytest.raises(BadInputError, match="leave_out"):
        with_answers(options, ("leaveout=",))


def test_each_answer_to_a_question_says_what_it_means():
    with pytest.raises(BadInputError) as refusal, hinting_at_read_option():
        raise AmbiguousInputError("Is it one?", "separator", ["comma", "none"])
    assert str(refusal.value).splitlines() == [
        "Is it one?",
        "  Two numbers: add --read separator=comma",
        "  One number: add --read separator=none",
    ]
