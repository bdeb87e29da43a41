"""The spec: a task's settings plus all that was fixed at publication. Its CID is on the chain."""

from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from fedsense.limits import LIMITS
from fedsense.spec.data import Summary
from fedsense.spec.family import Family, Member
from fedsense.spec.format_1 import refuse_later_keys, without_later_keys
from fedsense.spec.settings import TaskSettings
from fedsense.spec.versions import expect_known, newest_rules
from fedsense.wire.records import Cid, Digest, Record


class Scale(Record):
    """`scaled = (transformed - centre) / spread`, for each column or for all at once."""

    centre: tuple[float, ...]
    spread: tuple[PositiveFloat, ...]
    # How far from 0 each scaled input may lie. Without these it is 20.
    limit: tuple[PositiveFloat, ...] = ()


class Schema(Record):
    """What every participant's examples look like to the model."""

    # Steps and features of a window, or height and width of an image.
    shape: tuple[PositiveInt, PositiveInt]
    inputs: Scale
    target: Scale | None = None
    labels: tuple[str, ...] = ()
    # The values of each feature that is a category.
    categories: dict[str, tuple[str, ...]] = {}
    # The reference in round figures, by which a participant can tell a faulty sensor.
    summary: Summary | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        steps, features = self.shape
        LIMITS.enforce("parameters", steps * features, "the number of values in one example")
        for scale, columns in ((self.inputs, features), (self.target, 1)):
            if scale and not len(scale.centre) == len(scale.spread) in (1, columns):
                raise ValueError("a scale needs a centre and a spread for each column, or for all")
        if len(self.inputs.limit) not in (0, len(self.inputs.centre)):
            raise ValueError("a scale needs a limit for each of its centres, or none")
        return self


class Tolerance(Record):
    """How far a float that an auditor measures again may lie from the record, in millionths.

    Processors round differently. The upper bounds keep an operator from hiding a false figure here.
    """

    relative: int = Field(1000, ge=100, le=5000)
    absolute: int = Field(100, ge=10, le=500)

    def allows(self, recorded: int, measured: int) -> bool:
        return abs(recorded - measured) <= self.absolute + abs(measured) * self.relative // 10**6


class VersionedRecord(Record):
    """Has `format`, `settings` and `data_schema`. One of format 1 is written as it was read."""

    first_format: ClassVar[int | str]

    @model_validator(mode="before")
    @classmethod
    def _keeps_to_its_format(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, dict):
            if info.mode == "json":
                given = {"format": cls.first_format} | given
            if given.get("format") == cls.first_format:
                refuse_later_keys(given)
        return given

    @field_validator("settings", check_fields=False)
    @classmethod
    def _format_1_infers_nothing(cls, settings: TaskSettings, info: ValidationInfo) -> TaskSettings:
        if info.data.get("format") != cls.first_format:
            return settings
        data = settings.data
        quantities = {name: "level" for name in data.measured if not data.stated(name)}
        return settings.model_copy(
            update={"data": data.model_copy(update={"quantities": quantities})}
        )

    @model_serializer(mode="wrap")
    def _in_its_format(self, dump: SerializerFunctionWrapHandler) -> Any:
        is_first = dict(self)["format"] == self.first_format
        return without_later_keys(dump(self)) if is_first else dump(self)


class TaskDefinition(VersionedRecord):
    """The part of a spec that learning and the rules depend on."""

    first_format: ClassVar[int] = 1

    format: Literal[1, 2] = 2
    rules_version: PositiveInt = 1
    settings: TaskSettings
    seed: int
    data_schema: Schema
    sizes: dict[str, PositiveInt]
    has_reference: bool
    # Examples in the clear, which everyone trains on.
    shared: Cid | None = None
    tolerance: Tolerance = Tolerance()

    @model_validator(mode="before")
    @classmethod
    def _is_of_a_known_version(cls, given: Any) -> Any:
        """First of all, since a later version may have other fields."""
        if isinstance(given, dict):
            expect_known("format", given.get("format"), 2)
            expect_known("rules version", given.get("rules_version"), newest_rules())
        return given

    def method(self, family: Family[Member]) -> Member:
        """The member that the settings choose, as this task's version of the rules has it."""
        return family.at(self.rules_version).pick(getattr(self.settings, family.key))


class Spec(TaskDefinition):
    task_key: Digest
    initial_model: Cid
    reference: Cid | None
