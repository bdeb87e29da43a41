"""Immutable JSON records with one canonical byte form."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fedsense.errors import BadInputError

# Lower case, so that equal addresses are equal strings and sort alike everywhere.
Address = Annotated[str, Field(pattern=r"^0x[0-9a-f]{40}$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
# The hash's first and last letters hold fixed bits too, so that a CID has only one spelling.
Cid = Annotated[str, Field(pattern=r"^baf(krei|ybei)[a-h][a-z2-7]{50}[aeimquy4]$")]


class InvalidRecordError(BadInputError):
    """A record is wrong. `problems` gives what is wrong with each dotted key."""

    def __init__(self, subject: str, problems: dict[str, str]) -> None:
        listed = "; ".join(f"{key}: {text}" if key else text for key, text in problems.items())
        super().__init__(f"{subject}: {listed}")
        self.problems = problems


class FieldError(ValueError):
    """Raised by a validator of several fields, to say which of them should change."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config["extra"] == "forbid":
            for key in sorted(given.keys() - cls.model_fields.keys(), key=str):
                raise ValueError(f"unknown key {key!r}{suggest(str(key), list(cls.model_fields))}")
        return given

    @classmethod
    def parse(cls, given: bytes | dict[str, Any], subject: str = "", within: str = "") -> Self:
        """Validate JSON bytes or a dictionary. `within` is the key under which it was found."""
        try:
            if isinstance(given, bytes):
                return cls.model_validate_json(given)
            return cls.model_validate(given)
        except ValidationError as error:
            problems = dict(_problems(error, within))
            raise InvalidRecordError(subject or cls.__name__, problems) from None

    def to_bytes(self) -> bytes:
        """Canonical JSON: sorted keys, no spaces, ASCII."""
        return _canonical(self.model_dump(mode="json"))

    def is_spelled_by(self, content: bytes) -> bool:
        """Whether the bytes that it was parsed from are canonical. They may predate a field."""
        return _canonical(self.model_dump(mode="json", exclude_unset=True)) == content


def suggest(wrong: str, known: list[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    if nearest := get_close_matches(wrong[:100], known, n=1):
        return f" (did you mean {nearest[0]!r}?)"
    return f" (known: {', '.join(known) or 'none'})"


def _canonical(fields: dict[str, Any]) -> bytes:
    return json.dumps(fields, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def _problems(error: ValidationError, within: str) -> Iterator[tuple[str, str]]:
    for problem in error.errors(include_url=False, include_input=False):
        cause = problem.get("ctx", {}).get("error")
        parts = (within, *problem["loc"], cause.key if isinstance(cause, FieldError) else "")
        key = ".".join(str(part) for part in parts if part != "")
        yield key, problem["msg"].removeprefix("Value error, ")
