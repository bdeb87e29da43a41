"""Between a task's settings and the form, whose fields are named by their keys in a task file."""

import re
from datetime import datetime
from functools import reduce
from typing import Any
from zoneinfo import ZoneInfo

from fedsense.data.inspection import Inspection, suggest_mapping
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.spec.settings import TaskSettings
from fedsense.templates import Template
from fedsense.wire.records import InvalidRecordError
from fedsense_platform.web.pages.wizard import methods, quantities

Values = dict[str, list[str]]

_TYPED = (
    "name",
    "description",
    "rounds",
    "reward_per_round",
    "deadline",
    "round_every",
    "dispute_window",
    "min_participants",
    "min_updates",
    "open",
)
_TYPED_OF_TABLES = ("data.step", "data.window", "data.horizon", "data.stride", "data.transform")
_COLUMN = ("data.target", "data.group")
_COLUMNS = ("data.features", "data.time")
_FIELDS = (*_TYPED, *_TYPED_OF_TABLES, *_COLUMN, *_COLUMNS, "start_at", "zone")


def field_names() -> list[str]:
    return [*_FIELDS, *methods.field_names()]


def as_typed(values: Values) -> dict[str, str]:
    return {key: "".join(texts).strip() for key, texts in values.items()}


def first_values(template: Template, found: Inspection | None) -> Values:
    """`found` is None where the readings are no table."""
    settings = TaskSettings.parse(_nested(template.settings))
    dumped = settings.model_dump()
    typed = {key: _at(dumped, key) for key in (*_TYPED, *_TYPED_OF_TABLES)}
    columns = _likely_columns(template, settings.data, found) if found else {}
    if found and columns["data.time"]:
        typed["data.step"] = max(settings.data.step or 0, found.step_seconds or 0)
    for key in ("deadline", "round_every", "dispute_window", "data.step"):
        typed[key] = _duration(typed[key]) if typed[key] else None
    typed |= methods.first_typed(template.settings)
    return {key: [str(value)] for key, value in typed.items() if value} | columns


def settings_from(
    values: Values, template: Template, found: Inspection | None, read: ReadOptions
) -> TaskSettings:
    typed, problems = as_typed(values), {}
    try:
        given = methods.with_methods(template.settings, typed)
    except InvalidRecordError as error:
        given, problems = dict(template.settings), error.problems
    given |= {key: typed.get(key) for key in _TYPED}
    if found:
        given |= _table_settings(values, template, found)
        used = [name for name in (*given["data.features"], given["data.target"]) if name]
        try:
            given |= quantities.typed_settings(typed, template, used)
        except InvalidRecordError as error:
            problems |= error.problems
        read = quantities.current_answers(read, typed, used)
        given["data.read"] = read.model_dump(exclude_defaults=True)
        problems |= _column_problems(given["data.target"], given["data.features"], template)
    try:
        given["start_at"] = _start(values)
    except (KeyError, OSError, ValueError):
        problems["start_at"] = "give a date and a time"
    try:
        settings = TaskSettings.parse(_nested(given))
    except InvalidRecordError as error:
        problems = error.problems | problems
    if problems:
        raise InvalidRecordError("task", problems)
    return settings


def beside_fields(error: BadInputError, values: Values) -> dict[str, str]:
    """Each problem under its field, or under "" if it is of the task as a whole."""
    problems = error.problems if isinstance(error, InvalidRecordError) else {"": str(error)}
    typed = as_typed(values)
    placed: dict[str, str] = {}
    for key, message in problems.items():
        is_own = key in _FIELDS or key.partition(":")[0] in ("min", "max")
        placed.setdefault(key if is_own else methods.field_of(key, typed) or "", _plainly(message))
    return placed


def _likely_columns(template: Template, data: DataSettings, found: Inspection) -> Values:
    """The template's own columns, if the file seems to have them all."""
    numbers, texts, times = (_named(found, kind) for kind in ("number", "text", "time"))
    mapping = suggest_mapping(found, data)
    likely = mapping[data.target or ""]
    if template.forecasts:
        target = [likely] if likely and likely in numbers else numbers[:1]
        features = target
    else:
        target = [likely] if likely else (texts or numbers)[-1:]
        features = [name for name in numbers if name not in target]
        times = times if data.time else []
    matched = [column for name in data.features if (column := mapping[name])]
    if len(matched) == len(data.features) and (template.forecasts or not {*target} & {*matched}):
        features = matched
    group = [column] if (column := mapping.get(data.group or "")) else []
    return {
        "data.target": target,
        "data.features": features,
        "data.time": times,
        "data.group": group,
    }


def _table_settings(values: Values, template: Template, found: Inspection) -> dict[str, Any]:
    given: dict[str, Any] = {key: as_typed(values).get(key) for key in _TYPED_OF_TABLES}
    given |= {key: "".join(values.get(key, [])) for key in _COLUMN}
    given |= {key: values.get(key, []) for key in _COLUMNS}
    features, texts = given["data.features"], _named(found, "text")
    given["data.categories"] = {name: [] for name in features if name in texts}
    # What the template says of its own columns holds only for those that are used.
    used = {*features, given["data.target"]}
    units = template.settings.get("data.units", {})
    given["data.units"] = {name: units[name] for name in units if name in used}
    if not given["data.time"]:
        given["data.step"] = given["data.calendar"] = None
    if not template.forecasts:
        given["data.horizon"] = None
    return given


def _column_problems(target: str, features: list[str], template: Template) -> dict[str, str]:
    if not target:
        return {"data.target": "choose the column to predict"}
    if not features:
        return {"data.features": "choose at least one column to learn from"}
    if target in features and not template.forecasts:
        return {"data.features": f"{target!r} is the answer, so the model must not be shown it"}
    return {}


def _start(values: Values) -> datetime | None:
    """A browser sends the time on its own clock, and the name of its zone."""
    moment, zone = ("".join(values.get(key, [])) for key in ("start_at", "zone"))
    if not moment:
        return None
    return datetime.fromisoformat(moment).replace(tzinfo=ZoneInfo(zone or "UTC"))


def _nested(given: dict[str, Any]) -> dict[str, Any]:
    """What was left blank is left out, and so takes its default."""
    table: dict[str, Any] = {"data": {}}
    for key, value in given.items():
        if value not in (None, "", [], {}):
            *outer, name = key.split(".")
            reduce(lambda above, part: above.setdefault(part, {}), outer, table)[name] = value
    return table


def _at(table: dict[str, Any], key: str) -> Any:
    outer, _, name = key.rpartition(".")
    return (table[outer] if outer else table)[name]


def _named(found: Inspection, kind: str) -> list[str]:
    return [column.name for column in found.columns if column.type == kind]


def _duration(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3_600), ("m", 60))
    unit, size = next((each for each in units if seconds % each[1] == 0), ("s", 1))
    return f"{seconds / size:f}".rstrip("0").rstrip(".") + unit


def _plainly(message: str) -> str:
    message = message.replace("Field required", "This is needed")
    return re.sub("^(Input|String) should", "This should", message).split(", unable to parse")[0]
