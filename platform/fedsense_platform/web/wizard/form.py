"""Between a task's settings and the form, whose fields are named by their keys in a task file."""

import re
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from fedsense.data.inspection import Inspection, suggest_mapping
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.spec.settings import TaskSettings
from fedsense.wire.records import InvalidRecordError
from fedsense_platform.web.wizard.presets import Preset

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
    "data.step",
    "data.window",
    "data.horizon",
    "data.stride",
    "data.transform",
    "model.type",
    "defence.name",
    "payout.name",
)
_COLUMN = ("data.target", "data.group")
_COLUMNS = ("data.features", "data.time")
FIELDS = (*_TYPED, *_COLUMN, *_COLUMNS, "start_at", "zone")


def first_values(preset: Preset, found: Inspection) -> Values:
    numbers, texts, times = (_named(found, kind) for kind in ("number", "text", "time"))
    likely = suggest_mapping(found, DataSettings(target=preset.target))[preset.target]
    if preset.forecasts:
        target = [likely] if likely in numbers else numbers[:1]
        features = target
    else:
        target = [likely] if likely else (texts or numbers)[-1:]
        features, times = [name for name in numbers if name not in target], []
    step = max(preset.step or 0, found.step_seconds or 0) if times else 0
    defaults = TaskSettings.parse({"name": "-", "kind": "forecast", "data": {}}).model_dump()
    typed = {key: _at(defaults, key) for key in _TYPED} | {"data.step": step}
    for key in ("deadline", "round_every", "dispute_window", "data.step"):
        typed[key] = _duration(typed[key]) if typed[key] else None
    shown = {key: [str(value)] for key, value in (typed | preset.values).items() if value}
    return shown | {"data.target": target, "data.features": features, "data.time": times}


def settings_from(
    values: Values, preset: Preset, found: Inspection, read: ReadOptions
) -> TaskSettings:
    given: dict[str, Any] = {key: "".join(values.get(key, [])).strip() for key in _TYPED}
    given |= {key: "".join(values.get(key, [])) for key in _COLUMN}
    given |= {key: values.get(key) for key in _COLUMNS} | preset.fixed
    given["kind"] = "forecast" if preset.forecasts else "classify"
    given["data.read"] = read.model_dump(exclude_defaults=True)
    features, texts = given["data.features"] or [], _named(found, "text")
    given["data.categories"] = {name: [] for name in features if name in texts}
    if not given["data.time"]:
        given["data.step"] = given["data.calendar"] = None
    if not preset.forecasts:
        given["data.horizon"] = None

    problems = _column_problems(given["data.target"], features, preset)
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


def beside_fields(error: BadInputError) -> dict[str, str]:
    """Each problem under its field, or the first field that it names, or else under ""."""
    problems = error.problems if isinstance(error, InvalidRecordError) else {"": str(error)}
    nameable = "|".join(re.escape(key) for key in FIELDS if re.search("[._]|deadline", key))
    placed: dict[str, str] = {}
    for key, message in problems.items():
        named = re.search(rf"\b({nameable})\b", f"{key} {message}")
        field = key if key in FIELDS else named[1] if named else ""
        placed.setdefault(field, _plainly(message))
    return placed


def _column_problems(target: str, features: list[str], preset: Preset) -> dict[str, str]:
    if not target:
        return {"data.target": "choose the column to predict"}
    if not features:
        return {"data.features": "choose at least one column to learn from"}
    if target in features and not preset.forecasts:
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
        if value:
            outer, _, name = key.rpartition(".")
            (table.setdefault(outer, {}) if outer else table)[name] = value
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
