"""Who is masked with whom, and what the members of a group put their signatures to."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field

from fedsense.privacy.masking import MaskGroup
from fedsense.spec.seeds import derive
from fedsense.wire.messages import Domain, Signature
from fedsense.wire.records import Address, Digest, Record
from fedsense.wire.signatures import Signer, sign_statement, statement_signer

Hex = Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")]


def draw_groups(round_number: int, selected: Sequence[str], size: int) -> list[list[str]]:
    """As many groups of at least `size` as there can be, each in order of address.

    A lot takes in nothing that a coordinator chooses or could try again: no seed, block, report or
    model, and nobody else's address.
    """
    order = sorted(set(selected), key=lambda who: derive("fedsense/1 groups", round_number, who))
    count = len(order) // size
    bounds = [len(order) * at // count for at in range(count + 1)] if count else []
    return [sorted(order[first:end]) for first, end in pairwise(bounds)]


class MaskKey(Record):
    """The public key with which a participant agrees on masks, for one session of one task."""

    address: Address
    key: Digest
    signature: Signature

    @classmethod
    def signed(cls, signer: Signer, domain: Domain, task: int, key: str) -> Self:
        signature = sign_statement(signer, domain, _key_statement(task, key))
        return cls(address=signer.address, key=key, signature=signature)

    def is_signed(self, domain: Domain, task: int) -> bool:
        statement = _key_statement(task, self.key)
        return statement_signer(domain, statement, self.signature) == self.address


class Unmasking(Record):
    """One member's answer to being told who of its group had uploaded."""

    address: Address
    # Of the shares that it was passed, so that a coordinator cannot spoil them unseen.
    heard: Digest
    answer: Hex
    signature: Signature


class Group(Record):
    """A group as its round's report has it."""

    # Of all who were drawn, in order of address.
    keys: tuple[MaskKey, ...]
    # Those whose uploads make the sum.
    survivors: tuple[Address, ...] = ()
    answers: tuple[Unmasking, ...] = ()

    @property
    def addresses(self) -> list[str]:
        return [each.address for each in self.keys]

    def circle(self, task: int, round_number: int) -> MaskGroup:
        return MaskGroup(task, round_number, [each.key for each in self.keys])


class MaskAssignment(Record):
    """What a member needs in order to mask: it checks the draw, and its group's keys."""

    selected: tuple[Address, ...]
    keys: tuple[MaskKey, ...]


class UnmaskRequest(Record):
    """Who of a member's group uploaded, and the shares that each sent to it."""

    # The round is still open, so ask again. Otherwise, with no survivors, no answer is needed.
    pending: bool = False
    survivors: tuple[Address, ...] = ()
    parts: tuple[Hex, ...] = ()


def digest_of(parts: Sequence[bytes]) -> str:
    return sha256(b"".join(parts)).hexdigest()


def sign_unmasking(
    signer: Signer, domain: Domain, circle: MaskGroup, group: Group, heard: str, answer: bytes
) -> Unmasking:
    statement = _answer_statement(circle, group, heard, answer.hex())
    signature = sign_statement(signer, domain, statement)
    return Unmasking(address=signer.address, heard=heard, answer=answer.hex(), signature=signature)


def unmasking_is_signed(domain: Domain, circle: MaskGroup, group: Group, given: Unmasking) -> bool:
    statement = _answer_statement(circle, group, given.heard, given.answer)
    return statement_signer(domain, statement, given.signature) == given.address


def _key_statement(task: int, key: str) -> bytes:
    return f"fedsense/1 mask-key {task} {key}".encode()


def _answer_statement(circle: MaskGroup, group: Group, heard: str, answer: str) -> bytes:
    survivors = ",".join(group.survivors)
    return f"fedsense/1 unmasking {circle.digest.hex()} {survivors} {heard} {answer}".encode()
