"""`model.type = "gated"`"""

from pydantic import Field
from torch import Tensor, nn

from fedsense.models import Dimensions
from fedsense.wire.records import Record


class Gated(Record):
    """Each field is an option in the task file's `[model]` table."""

    width: int = Field(16, ge=1, le=1024)

    def build(self, dimensions: Dimensions) -> nn.Module:
        return _GatedSteps(dimensions, self.width)


class _GatedSteps(nn.Module):
    def __init__(self, dimensions: Dimensions, width: int) -> None:
        super().__init__()
        self.each_step = nn.Linear(dimensions.features, 2 * width)
        self.head = nn.Linear(dimensions.steps * width, dimensions.outputs)

    def forward(self, windows: Tensor) -> Tensor:
        """From [examples, steps, features] to [examples, outputs], both scaled."""
        values, gates = self.each_step(windows).chunk(2, dim=2)
        return self.head((values * gates.sigmoid()).flatten(1))
