"""The task file's `[privacy]` table."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from fedsense.wire.records import Record

DEFAULT_EPSILON = 8.0


class PrivacySettings(Record):
    # Who adds noise: nobody, each participant, or the coordinator.
    mode: Literal["none", "local", "central"] = "none"
    # What all of the task's rounds together may cost.
    epsilon: Annotated[float, Field(ge=0.05, le=1000)] | None = None
    delta: Annotated[float, Field(ge=1e-10, le=1e-3)] = 1e-6

    secure_aggregation: bool = False
    # The fewest participants who are drawn into one masked group.
    group_size: Annotated[int, Field(ge=5, le=50)] = 5

    @model_validator(mode="before")
    @classmethod
    def _noise_has_a_budget(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if "mode" not in given and given.get("epsilon") is not None:
            raise ValueError('epsilon protects nobody without mode = "local" or "central"')
        if given.get("mode", "none") == "none":
            return given | {"epsilon": None}
        return given if given.get("epsilon") is not None else given | {"epsilon": DEFAULT_EPSILON}
