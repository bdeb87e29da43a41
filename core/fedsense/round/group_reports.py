"""What a round's report holds of each masked group, under secure aggregation."""

from typing import Annotated

from pydantic import Field

from fedsense.wire.messages import Signature
from fedsense.wire.records import Address, Digest, Record

Hex = Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")]


class MaskKey(Record):
    """The public key with which a participant agrees on masks, for one session of one task."""

    address: Address
    key: Digest
    signature: Signature


class Unmasking(Record):
    """One member's answer to being told who of its group had uploaded."""

    address: Address
    # Of the shares that it was passed, so that a coordinator cannot spoil them unseen.
    heard: Digest
    answer: Hex
    signature: Signature


class GroupReport(Record):
    # Of all who were drawn, in order of address.
    keys: tuple[MaskKey, ...]
    # Those whose uploads make the sum.
    survivors: tuple[Address, ...] = ()
    answers: tuple[Unmasking, ...] = ()

    @property
    def addresses(self) -> list[str]:
        return [each.address for each in self.keys]
