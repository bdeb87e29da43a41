"""The `model.hidden` option."""

from typing import Annotated

from pydantic import BeforeValidator, Field

Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=1_000_000)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, int) else given),
    Field(max_length=32),
]
