"""The task file's `[privacy]` table."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fedsense.wire.records import Record

DEFAULT_EPSILON = 8.0
LARGEST_EPSILON, LARGEST_DELTA = 100, 1e-3

_CENTRAL_STEPS = 50

Clipping = Literal["fixed", "adaptive"]
Unit = Literal["window", "reading", "day", "week"]


class PrivacySettings(Record):
    # Who adds noise: nobody, each participant, or the coordinator.
    mode: Literal["none", "local", "central"] = "none"
    epsilon: Annotated[float, Field(ge=0.05, le=LARGEST_EPSILON)] | None = Field(
        None,
        title="Epsilon, for all rounds together",
        description="With noise, 8 unless you say. Smaller is more private, and learns less.",
    )
    delta: Annotated[float, Field(ge=1e-9, le=LARGEST_DELTA)] = 1e-6
    # The longest that an example's gradient (local) or a whole update (central) may count for.
    clip: Annotated[float, Field(ge=0.001, le=100)] = 1.0
    # Local only: what epsilon protects. Central privacy protects all of a participant's readings.
    unit: Unit = "window"

    # Central only. An adaptive bound starts at `clip`, and seeks this quantile of the updates.
    clipping: Clipping = "fixed"
    clip_quantile: Annotated[float, Field(gt=0, lt=1)] = 0.5
    clip_rate: Annotated[float, Field(gt=0, le=2)] = 0.2
    # Central only. Participants add noise before they upload, enough for this against anyone.
    upload_epsilon: Annotated[float, Field(le=100_000)] | None = None

    secure_aggregation: bool = Field(
        False,
        title="Hide single updates in groups (secure aggregation)",
        description="You see only the sums of groups: five or more are drawn, and at least three "
        "must stay. Rounds take longer, and a bad participant is hard to find. It does not go "
        "with noise at the platform.",
    )
    # The fewest participants who are drawn into one masked group.
    group_size: Annotated[int, Field(ge=5, le=16)] = 5

    @model_validator(mode="before")
    @classmethod
    def _noise_has_a_budget(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if "mode" not in given and given.get("epsilon") is not None:
            raise ValueError('epsilon protects nobody without mode = "local" or "central"')
        if "mode" not in given and given.get("unit", "window") != "window":
            raise ValueError('unit protects nobody without mode = "local"')
        # So that `--set privacy.mode` alone can switch a task file. Central covers any unit.
        if given.get("mode") != "local":
            given = given | {"unit": "window"}
        if given.get("mode") == "none":
            given = given | {"clipping": "fixed", "upload_epsilon": None}
        if given.get("mode", "none") == "none":
            return given | {"epsilon": None}
        return given if given.get("epsilon") is not None else given | {"epsilon": DEFAULT_EPSILON}

    @model_validator(mode="after")
    def _options_fit_the_mode(self) -> Self:
        early, adaptive = self.upload_epsilon is not None, self.clipping == "adaptive"
        if self.mode != "central" and (early or adaptive):
            raise ValueError('adaptive clipping and upload_epsilon are for mode = "central"')
        if early and adaptive:
            raise ValueError("upload_epsilon hides the lengths that adaptive clipping goes by")
        if self.upload_epsilon is not None and self.upload_epsilon < self.budget:
            raise ValueError("upload_epsilon must be at least epsilon")
        return self

    @property
    def budget(self) -> float:
        """Epsilon, in a mode that has one."""
        assert self.epsilon is not None
        return self.epsilon


def with_private_defaults(task: Any) -> Any:
    """A task's tables, with the only methods that central privacy allows where it names none.

    It is here and not in the mode's class, as defaults are filled in before any method is loaded.
    """
    privacy = task.get("privacy") if isinstance(task, dict) else None
    if not isinstance(privacy, dict) or privacy.get("mode") != "central":
        return task
    defaults: dict[str, dict[str, Any]] = {"defence": {"name": "none"}, "payout": {"name": "equal"}}
    if isinstance(train := task.get("train", {}), dict) and not train.get("epochs"):
        defaults["train"] = {"steps": _CENTRAL_STEPS}
    return task | {
        key: default | table
        for key, default in defaults.items()
        if isinstance(table := task.get(key, {}), dict)
    }
