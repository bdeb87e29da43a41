"""Everything an operator decides about a task. All of it is published."""

import math
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fedsense.limits import LIMITS
from fedsense.spec.data import DataSettings
from fedsense.spec.durations import Seconds
from fedsense.spec.family import Choice, Options
from fedsense.spec.privacy import PrivacySettings, with_private_defaults
from fedsense.wire.amounts import TOKEN
from fedsense.wire.records import Address, FieldError, Record

# A time without a zone is the local time of whoever wrote the file.
Moment = Annotated[
    datetime, AfterValidator(lambda given: given if given.tzinfo else given.astimezone())
]
Crowd = Annotated[int, Field(ge=1, le=LIMITS.participants)]

MOST_ROUNDS = 100_000


class ModelChoice(Options):
    type: str = "mlp"


class TrainSettings(Record):
    optimizer: Literal["adam", "sgd", "momentum"] = Field("adam", title="Optimiser")
    lr: Annotated[float, Field(gt=0, le=10, title="Learning rate")] = 0.003
    # The rate in the last round. It falls from `lr` along half a cosine.
    final_lr: float | None = Field(None, gt=0, le=10, title="Rate in the last round, if it falls")
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 64
    steps: int | None = Field(None, ge=1, le=100_000, title="Training steps a round")
    epochs: int | None = Field(None, ge=1, le=100, title="Or passes over the data a round")
    loss: str | None = None
    huber_delta: Annotated[float, Field(gt=0)] = 1.0

    @model_validator(mode="after")
    def _one_measure_of_work(self) -> Self:
        if self.steps and self.epochs:
            raise ValueError("give steps or epochs, not both")
        return self

    def rate(self, round_number: int, rounds: int) -> float:
        if self.final_lr is None or rounds == 1:
            return self.lr
        done = min((round_number - 1) / (rounds - 1), 1)
        return self.final_lr + (self.lr - self.final_lr) * (1 + math.cos(math.pi * done)) / 2


class TrainerChoice(Choice):
    name: str = "fedavg"


class Stopping(Record):
    patience: int | None = Field(
        None,
        ge=1,
        le=10_000,
        title="Stop after this many rounds without a gain",
        description="On the reference data. What the other rounds would have cost is refunded.",
    )
    min_gain_percent: float = Field(0.2, ge=0, le=100)
    # Which way the score improves. By default, as the kind of task has it.
    goal: Literal["lower", "higher"] | None = None


class SelectionChoice(Choice):
    name: str = "reputation"


class PayoutChoice(Choice):
    name: str = "marginal"


class CodecChoice(Choice):
    name: str = "int16"


class DefenceChoice(Choice):
    name: str = "default"


class TopologyChoice(Choice):
    name: str = "star"

    @model_validator(mode="before")
    @classmethod
    def _a_name_will_do(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class TaskSettings(Record):
    name: Annotated[str, Field(min_length=1, max_length=120)]
    description: Annotated[str, Field(max_length=2000)] = ""
    kind: str
    rounds: Annotated[int, Field(ge=1, le=MOST_ROUNDS)] = 20
    deadline: Annotated[Seconds, Field(ge=1)] = 600
    min_updates: Crowd = 3
    min_participants: Crowd = 3
    start_at: Moment | None = None
    round_every: Seconds = 0
    reward_per_round: Annotated[int, Field(ge=1, le=10_000)] = 100
    dispute_window: Annotated[Seconds, Field(ge=60)] = 14 * 86400
    # Anyone may join an open task. Otherwise joining takes an invitation.
    open: bool = False
    # Whose opinions count beside the operator's own. By default, all on its platform.
    trusted_operators: tuple[Address, ...] | None = None

    topology: TopologyChoice = Field(
        TopologyChoice(), title="Topology", description="Who sends their updates to whom."
    )
    data: DataSettings
    model: ModelChoice = ModelChoice()
    train: TrainSettings = TrainSettings()
    trainer: TrainerChoice = Field(TrainerChoice(), title="How participants train")
    sharing: Literal["all", "train-all-share-head", "head"] = Field(
        "all",
        title="What is trained and shared",
        description="The head is the model's last part. Sharing it alone sends far less, and "
        "needs a pretrained model to do well.",
    )
    stopping: Stopping = Field(Stopping(), title="Stopping early")
    selection: SelectionChoice = SelectionChoice()
    payout: PayoutChoice = PayoutChoice()
    codec: CodecChoice = CodecChoice()
    defence: DefenceChoice = DefenceChoice()
    privacy: PrivacySettings = PrivacySettings()

    @model_validator(mode="before")
    @classmethod
    def _labels_have_no_horizon(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("kind") != "forecast":
            data = given.get("data")
            if isinstance(data, dict):
                return given | {"data": {"horizon": 0} | data}
        return given

    @model_validator(mode="before")
    @classmethod
    def _privacy_picks_its_methods(cls, given: Any) -> Any:
        return with_private_defaults(given)

    @model_validator(mode="after")
    def _rounds_end_inside_the_window(self) -> Self:
        # Otherwise a round that is merely still open could be disputed as never settled.
        if 2 * self.deadline > self.dispute_window:
            raise FieldError("deadline", "it must be at most half of dispute_window")
        return self

    @property
    def reward(self) -> int:
        """The most that one round pays, in token units."""
        return self.reward_per_round * TOKEN
