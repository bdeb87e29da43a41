"""Reading options from the form on which a person checks their data."""

from werkzeug.datastructures import MultiDict

from fedsense.data.advice import Remedy
from fedsense.spec.data import SEPARATORS, ReadOptions

# Options that have a field for each of the task's columns.
BY_COLUMN = ("columns", "units", "quantities", "gaps", "keep")
_CHOICES = ("separator", "stamps")
# Options that list spans, with the mark between the two ends.
_SPANS = {"leave_out": "/", "leave_out_lines": "-"}
# Those that have controls of their own. The agent always sets `growing`.
_NOT_LISTED = {*BY_COLUMN, *_SPANS, *_CHOICES, "counters", "growing"}


def other_options() -> list[str]:
    return sorted({*ReadOptions.model_fields} - _NOT_LISTED)


def separators(options: ReadOptions) -> list[tuple[str, str]]:
    names = dict.fromkeys(filter(None, [*SEPARATORS, options.separator]))
    words = {name: name.capitalize() for name in names} | {"none": "Nothing: it has one column"}
    return [("", "Worked out from the file"), *words.items()]


def other_answers(options: ReadOptions) -> list[tuple[str, str]]:
    """Each of those that are set, as an option and its value."""
    given = options.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_LISTED)
    answers = []
    for option, value in given.items():
        if isinstance(value, dict):
            answers += [(f"{option}.{name}", str(each)) for name, each in value.items()]
        else:
            answers.append(
                (option, ", ".join(map(str, value)) if isinstance(value, list) else value)
            )
    return answers


def answered(options: ReadOptions, form: MultiDict[str, str]) -> ReadOptions:
    fields = options.model_dump()
    if "matched" in form:
        fields |= {table: _by_column(form, table) for table in BY_COLUMN} | {"counters": ()}
    fields |= {option: form[option] or None for option in _CHOICES if option in form}
    for option in _SPANS:
        fields[option] = [span for span in getattr(options, option) if span != form.get("put_back")]
    options = ReadOptions.parse(fields, "reading options")

    if "forget" in form:
        options = options.without(form["forget"])
    if "answered" in form and (given := form.get("answer") or form["answered"]):
        # An answer to a list would otherwise be added to the one that it corrects.
        options = options.without(form["question"]).with_answer(form["question"], given)
    if any(ends := [form.get(f"leave_{end}", "").strip() for end in ("from", "to")]):
        option = "leave_out_lines" if "by_line" in form else "leave_out"
        options = options.with_answer(option, _SPANS[option].join(ends))
    if option := form.get("option", "").strip():
        options = options.with_answer(option, form.get("value", ""))
    return with_remedy(options, form)


def with_remedy(options: ReadOptions, form: MultiDict[str, str]) -> ReadOptions:
    if "remedy" not in form:
        return options
    return Remedy.parse(form["remedy"].encode(), "the remedy").applied_to(options)


def _by_column(form: MultiDict[str, str], table: str) -> dict[str, str]:
    if table == "keep":
        lows, highs = _by_column(form, "lowest"), _by_column(form, "highest")
        return {name: f"{lows.get(name, '')}..{highs.get(name, '')}" for name in lows | highs}
    named = {key.partition(".")[2]: form[key] for key in form if key.startswith(f"{table}.")}
    return {name: value for name, value in named.items() if value not in ("", name)}
