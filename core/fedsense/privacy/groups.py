"""Who is masked with whom, and what the members of a group put their signatures to."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import pairwise

from fedsense.privacy.masking import MaskGroup
from fedsense.round.group_reports import GroupReport, Hex, MaskKey, Unmasking
from fedsense.spec.seeds import derive
from fedsense.wire.messages import Domain
from fedsense.wire.records import Address, Record
from fedsense.wire.signatures import Signer, sign_statement, statement_signer


def draw_groups(round_number: int, selected: Sequence[str], size: int) -> list[list[str]]:
    """As many groups of at least `size` as there can be, each in order of address.

    The draw uses nothing that a coordinator chooses or could try again: no seed, block, report or
    model, and nobody else's address.
    """
    order = sorted(set(selected), key=lambda who: derive("fedsense/1 groups", round_number, who))
    count = len(order) // size
    bounds = [len(order) * at // count for at in range(count + 1)] if count else []
    return [sorted(order[first:end]) for first, end in pairwise(bounds)]


def mask_group(group: GroupReport, task: int, round_number: int) -> MaskGroup:
    return MaskGroup(task, round_number, [each.key for each in group.keys])


def sign_mask_key(signer: Signer, domain: Domain, task: int, key: str) -> MaskKey:
    signature = sign_statement(signer, domain, _key_statement(task, key))
    return MaskKey(address=signer.address, key=key, signature=signature)


def mask_key_is_signed(given: MaskKey, domain: Domain, task: int) -> bool:
    statement = _key_statement(task, given.key)
    return statement_signer(domain, statement, given.signature) == given.address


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
    signer: Signer, domain: Domain, masked: MaskGroup, group: GroupReport, heard: str, answer: bytes
) -> Unmasking:
    statement = _answer_statement(masked, group, heard, answer.hex())
    signature = sign_statement(signer, domain, statement)
    return Unmasking(address=signer.address, heard=heard, answer=answer.hex(), signature=signature)


def unmasking_is_signed(
    domain: Domain, masked: MaskGroup, group: GroupReport, given: Unmasking
) -> bool:
    statement = _answer_statement(masked, group, given.heard, given.answer)
    return statement_signer(domain, statement, given.signature) == given.address


def _key_statement(task: int, key: str) -> bytes:
    return f"fedsense/1 mask-key {task} {key}".encode()


def _answer_statement(masked: MaskGroup, group: GroupReport, heard: str, answer: str) -> bytes:
    survivors = ",".join(group.survivors)
    return f"fedsense/1 unmasking {masked.digest.hex()} {survivors} {heard} {answer}".encode()
