"""The part of the form that chooses methods. It is drawn from what each says of itself.

A member of a family gives its `title` and `summary`, and any setting or option whose `Field` has a
title is asked for.
"""

import json
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, cast

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from fedsense.codecs import CODECS
from fedsense.errors import BadInputError
from fedsense.models import MODELS
from fedsense.privacy.modes import MODES
from fedsense.rules.defences import DEFENCES
from fedsense.rules.payout import PAYOUTS
from fedsense.rules.selection import SELECTORS
from fedsense.spec.family import Family
from fedsense.spec.settings import TaskSettings
from fedsense.topologies import TOPOLOGIES
from fedsense.training.trainers import TRAINERS
from fedsense.wire.records import InvalidRecordError, Record

_FAMILIES: dict[Family[Any], str] = {
    MODELS: "Model",
    TRAINERS: "How participants train",
    TOPOLOGIES: "Who sends to whom",
    SELECTORS: "Who is asked",
    PAYOUTS: "Payout",
    CODECS: "Size of uploads",
    DEFENCES: "Defence",
    MODES: "Privacy",
}


@dataclass(frozen=True)
class Input:
    # In the form, and in a task file. Members of one family may have options of the same name.
    name: str
    key: str
    title: str
    hint: str
    default: str
    # Values with their labels, for a drop-down.
    choices: list[tuple[str, str]] | None
    # Whether it is typed as a TOML list or table.
    structured: bool

    def read(self, text: str) -> Any:
        if not self.structured:
            return text
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            example = self.default or "[1, 2]"
            raise InvalidRecordError("task", {self.key: f"write it like {example}"}) from None


class Member(NamedTuple):
    title: str
    summary: str
    inputs: list[Input]


@dataclass(frozen=True)
class Method:
    """A family to choose from, or a table of plain settings."""

    key: str
    title: str
    inputs: list[Input]
    family: Family[Any] | None = None
    # The key that names the member.
    chooser: str = ""
    default: str = ""
    members: Mapping[str, Member] | None = None

    def chosen(self, typed: Mapping[str, str]) -> Member | None:
        return (self.members or {}).get(typed.get(self.chooser) or self.default)

    def asked(self, typed: Mapping[str, str]) -> list[Input]:
        member = self.chosen(typed)
        return self.inputs + (member.inputs if member else [])


@cache
def methods() -> list[Method]:
    """Made on first use, since it imports every member."""
    return list(_methods(TaskSettings, ""))


def field_names() -> list[str]:
    names = [method.chooser for method in methods() if method.chooser]
    for method in methods():
        groups = [method.inputs, *(member.inputs for member in (method.members or {}).values())]
        names += [each.name for inputs in groups for each in inputs]
    return names


def first_typed(settings: Mapping[str, Any]) -> dict[str, str]:
    """What the form shows for a template's settings, where they are not the defaults."""
    typed = {each.chooser: settings[each.chooser] for each in methods() if each.chooser in settings}
    asked = [each for method in methods() for each in method.asked(typed)]
    return typed | {each.name: _text(settings[each.key]) for each in asked if each.key in settings}


def with_methods(settings: Mapping[str, Any], typed: Mapping[str, str]) -> dict[str, Any]:
    """A template's settings, by dotted key, as the form changes them. Defaults are left out."""
    given = dict(settings)
    for method in methods():
        name = typed.get(method.chooser) or method.default
        if name != given.get(method.chooser, method.default):
            # The template's options are those of another member.
            given = {key: at for key, at in given.items() if not key.startswith(f"{method.key}.")}
            given[method.chooser] = name
        for each in method.asked(typed):
            given.pop(each.key, None)
            if (text := typed.get(each.name, "")) not in ("", each.default):
                given[each.key] = each.read(text)
        if method.family and method.chosen(typed):
            given |= _in_own_types(method.family, name, given)
    return given


def field_of(key: str, typed: Mapping[str, str]) -> str | None:
    """The field that a problem with this key of a task file belongs beside."""
    for method in methods():
        for each in method.asked(typed):
            if f"{key}.".startswith(f"{each.key}."):
                return each.name
    owners = (each for each in methods() if f"{key}.".startswith(f"{each.key}."))
    return next((each.chooser for each in owners if each.chooser), None)


def _in_own_types(family: Family[Any], name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """A task's settings keep options as they come, so the member itself turns text into values."""
    keys = {f"{family.key}.{option}": option for option in family.member(name).model_fields}
    options = {option: given[key] for key, option in keys.items() if key in given}
    built = family.build(name, options).model_dump(mode="json")
    return {key: built[option] for key, option in keys.items() if key in given}


def _methods(table: type[Record], prefix: str) -> Iterator[Method]:
    families = {family.key: family for family in _FAMILIES}
    for name, field in table.model_fields.items():
        key, inner = prefix + name, _table(field)
        inputs = _inputs(inner, key, key) if inner else []
        if family := families.get(key):
            naming = next(iter(inner.model_fields)) if inner else ""
            chooser = f"{key}.{naming}" if inner else key
            default = getattr(field.default, naming) if inner else field.default
            inputs = [each for each in inputs if each.key != chooser]
            members = dict(_members(family))
            yield Method(key, _FAMILIES[family], inputs, family, chooser, default, members)
        elif inner:
            if inputs:
                yield Method(key, field.title or name.capitalize(), inputs)
            yield from _methods(inner, f"{key}.")
        elif field.title and not prefix:
            yield Method(key, "", [_input(key, key, field)])


def _members(family: Family[Any]) -> Iterator[tuple[str, Member]]:
    for name in family.names():
        # A plug-in that does not load must not take the form with it.
        with suppress(BadInputError):
            member = family.member(name)
            # What a member inherits describes its parent.
            title, summary = vars(member).get("title", name), vars(member).get("summary", "")
            yield name, Member(title, summary, _inputs(member, f"{family.key}:{name}", family.key))


def _table(field: FieldInfo) -> type[Record] | None:
    kind = field.annotation
    return kind if isinstance(kind, type) and issubclass(kind, Record) else None


def _inputs(record: type[Record], named: str, key: str) -> list[Input]:
    return [
        _input(f"{named}.{name}", f"{key}.{name}", field)
        for name, field in record.model_fields.items()
        if field.title and not _table(field)
    ]


def _input(name: str, key: str, field: FieldInfo) -> Input:
    schema = TypeAdapter(cast(type, field.annotation)).json_schema()
    forms = schema.get("anyOf", [schema])
    types = {form.get("type") for form in forms}
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    choices = [(_text(value),) * 2 for form in forms for value in form.get("enum", ())]
    if "boolean" in types:
        choices = [("false", "No"), ("true", "Yes")]
    if choices and default is None:
        choices.insert(0, ("", "Default"))
    return Input(
        name=name,
        key=key,
        title=field.title or key,
        hint=field.description or "",
        default=_text(default),
        choices=choices or None,
        structured=bool(types & {"array", "object"}),
    )


def _text(value: object) -> str:
    match value := to_jsonable_python(value):
        case None:
            return ""
        case str():
            return value
        case dict():
            pairs = (f"{json.dumps(key)} = {json.dumps(each)}" for key, each in value.items())
            return f"{{{', '.join(pairs)}}}"
    return json.dumps(value)
