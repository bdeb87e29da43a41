"""Families of interchangeable methods, whose members are found by name."""

from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Generic, Self, TypeVar, cast

from pydantic import ConfigDict

from fedsense.spec.versions import changed_methods, newest_rules
from fedsense.wire.records import InvalidRecordError, Record, suggest

Member = TypeVar("Member")


class Options(Record):
    """A table that picks a member of a family. Its other keys are that member's options."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    def completed_by(self, member: object) -> Self:
        """With the member's defaults written out, so that a later release cannot change them."""
        return self.model_copy(update=cast(Record, member).model_dump(mode="json"))


class Choice(Options):
    name: str


class Family(Generic[Member]):
    """Members are `Record`s whose fields are their options, named here as "module:Class".

    Installed packages add members through the entry point group `fedsense.<key>`.
    """

    def __init__(self, key: str, members: Mapping[str, str], version: int | None = None) -> None:
        self.key = key
        self._group = f"fedsense.{key}"
        self._originals, self._version = members, version

    def at(self, rules_version: int) -> Self:
        """Its members for a task of that version. Otherwise they are those that a new task gets."""
        return type(self)(self.key, self._originals, rules_version)

    def names(self) -> list[str]:
        return list(self._members())

    def member(self, name: str) -> type[Member]:
        # Scanning installed packages is slow, so built-in names skip it.
        entry = self._built_in.get(name) or self._members().get(name)
        if entry is None:
            problem = f"{name!r} is not installed{suggest(name, self.names())}. {self.advice(name)}"
            raise InvalidRecordError("task", {self.key: problem})
        try:
            return cast(type[Member], entry.load())
        except Exception as error:
            if name in self._built_in:
                raise
            problem = f"the plug-in {name!r} ({entry.value}) does not load: {error!r}"
            raise InvalidRecordError("task", {self.key: problem}) from None

    def advice(self, name: str) -> str:
        return (
            f"If {name!r} is a {self.key} plug-in, install its package, but only if you trust "
            "whoever wrote it"
        )

    def build(self, name: str, options: dict[str, Any] | None = None) -> Member:
        member = cast(type[Record], self.member(name))
        try:
            return cast(Member, member.parse(options or {}, "task", within=self.key))
        except InvalidRecordError:
            self._refuse_misplaced(sorted((options or {}).keys() - member.model_fields.keys()))
            raise

    def pick(self, choice: Choice) -> Member:
        return self.build(choice.name, choice.options)

    def _refuse_misplaced(self, unknown: list[str]) -> None:
        """A rules version may give a name to a new method, and keep the old one under another."""
        for name in changed_methods(self.key, self._version or newest_rules()):
            fields = cast(type[Record], self.member(name)).model_fields
            if unknown and fields.keys() >= set(unknown):
                problem = f'{unknown[0]!r} is an option of {name}, so it needs name = "{name}"'
                raise InvalidRecordError("task", {self.key: problem}) from None

    @property
    def _built_in(self) -> dict[str, EntryPoint]:
        members = {**self._originals, **changed_methods(self.key, self._version or newest_rules())}
        return {name: EntryPoint(name, target, self._group) for name, target in members.items()}

    def _members(self) -> dict[str, EntryPoint]:
        return {entry.name: entry for entry in entry_points(group=self._group)} | self._built_in
