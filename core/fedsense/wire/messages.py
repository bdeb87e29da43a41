"""What participants and coordinators put their signatures to."""

from enum import IntEnum
from typing import Annotated

from pydantic import Field

from fedsense.wire.records import Address, Cid, Digest, Record

Signature = Annotated[str, Field(pattern=r"^[0-9a-f]{130}$")]
Uint32 = Annotated[int, Field(ge=0, lt=2**32)]


class Domain(Record):
    """The deployment that a signature is good for."""

    chain_id: int
    contract: Address


class Submission(Record):
    """A participant's statement that a sealed update is its work for a round."""

    task: Uint32
    round: Uint32
    author: Address
    base_root: Digest
    update: Cid
    update_root: Digest
    rows: Uint32
    signature: Signature


class Receipt(Record):
    """The coordinator's promise to record a submission at place `number` (from 0) of its round."""

    submission: Submission
    number: Uint32
    signature: Signature


class Conduct(IntEnum):
    """What a round adds to the evidence about a participant."""

    NEUTRAL = 0
    GOOD = 1
    BAD = 2
