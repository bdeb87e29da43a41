"""FedProx: a penalty of `mu / 2` times the squared distance from the round's model."""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from fedsense.training.trainers.plain import Plain

if TYPE_CHECKING:
    from fedsense.training.local_training import LocalTraining


class FedProx(Plain):
    title: ClassVar[str] = "Stay near the shared model (FedProx)"
    summary: ClassVar[str] = "Steadies long training on unlike data. Each round learns less."

    mu: float = Field(0.01, ge=0, le=1000, title="Strength of the pull")

    def prepare(self, training: "LocalTraining") -> None:
        weights, gradient = training.weights[training.shared], training.gradient[training.shared]
        training.penalties.append(lambda: gradient.add_(weights - training.start, alpha=self.mu))
