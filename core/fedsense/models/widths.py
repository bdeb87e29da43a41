"""The `model.hidden` option."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

IN_WORDS: dict[str, Any] = {
    "title": "Widths of layers",
    "description": "Such as [64, 32]. Wider ones are slower to train and to send.",
}

Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=1_000_000)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, int) else given),
    Field(max_length=32),
]
