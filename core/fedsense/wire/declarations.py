"""What a participant says of itself on joining. Nobody can verify it, so the rules cap it."""

from hashlib import sha256
from typing import Annotated

from pydantic import Field

from fedsense.wire.encryption import SEAL_BYTES
from fedsense.wire.messages import Signature
from fedsense.wire.records import Record

# An H3 index, then a salt.
LOCATION_BYTES = 8 + 16
MOST_ITEMS = 8

Watts = Annotated[int, Field(ge=0, le=10_000)]
# Orders one participant's declarations, so that a replaced one cannot be used again.
Serial = Annotated[int, Field(ge=0, lt=2**53)]
SealedLocation = Annotated[
    str, Field(pattern=rf"^[0-9a-f]{{{2 * (LOCATION_BYTES + SEAL_BYTES)}}}$")
]


class Declaration(Record):
    """It is public, so it holds only what the task's rules ask for."""

    # What a round costs the participant, in token units.
    cost: Annotated[int, Field(ge=0, le=10**10)] | None = None
    # The power that its machine draws while it works.
    watts: Watts | None = None
    # Its choice from the task's menu, from 1.
    item: Annotated[int, Field(ge=1, le=MOST_ITEMS)] | None = None
    location: SealedLocation | None = None
    serial: Serial = 0

    @property
    def digest(self) -> str:
        return sha256(self.to_bytes()).hexdigest()


class SignedDeclaration(Record):
    declaration: Declaration
    signature: Signature
