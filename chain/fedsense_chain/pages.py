"""A settlement as the contract sees it: pages of entries, their root, and the task's head."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from eth_hash.auto import keccak

from fedsense.wire.cid import cid_to_bytes
from fedsense.wire.messages import Conduct, Domain, Submission
from fedsense.wire.signatures import domain_separator
from fedsense_chain.abi import LEDGER, join_cid
from fedsense_chain.records import Entry, Settlement, Terms

PAGE = 128
_WEIGHTS_AT, _WEIGHT_BYTES = 161, 5


class PageProof(NamedTuple):
    page_hashes: list[bytes]
    page: bytes


def entry_bytes(sections: int) -> int:
    return _WEIGHTS_AT + _WEIGHT_BYTES * sections


def pack_pages(entries: Sequence[Entry]) -> list[bytes]:
    """A round without entries has one empty page."""
    starts = range(0, max(len(entries), 1), PAGE)
    return [b"".join(map(_pack, entries[at : at + PAGE])) for at in starts]


def unpack_page(
    page: bytes, *, task: int, round: int, base_root: str, sections: int
) -> list[Entry]:
    size = entry_bytes(sections)
    starts = range(0, len(page), size)
    return [_unpack(page[at : at + size], task, round, base_root) for at in starts]


def root_of(pages: Iterable[bytes]) -> str:
    return reduce(lambda root, page: keccak(root + keccak(page)), pages, bytes(32)).hex()


def page_proof(pages: Sequence[bytes], number: int) -> PageProof:
    """The page that holds an entry, or none if the round is too short to have it."""
    page = pages[number // PAGE] if number // PAGE < len(pages) else b""
    return PageProof([keccak(each) for each in pages], page)


def terms_hash(terms: Terms) -> str:
    return keccak(LEDGER.argument("publish", 0, terms)).hex()


def head_of(domain: Domain, task: int, terms: Terms, settlements: Iterable[Settlement]) -> str:
    """The contract's running hash of a task's publication and settlements, with no network."""
    first = domain_separator(domain) + task.to_bytes(32) + bytes.fromhex(terms_hash(terms))
    return reduce(next_head, settlements, keccak(first).hex())


def next_head(head: str, settlement: Settlement) -> str:
    return keccak(
        bytes.fromhex(head)
        + settlement.round.to_bytes(32)
        + bytes.fromhex(root_of(pack_pages(settlement.entries)))
        + LEDGER.argument("settle", 4, settlement.outcome)
    ).hex()


def _pack(entry: Entry) -> bytes:
    submission = entry.submission
    update = cid_to_bytes(submission.update)
    return b"".join(
        [
            bytes.fromhex(submission.author[2:]),
            submission.rows.to_bytes(4),
            entry.pay.to_bytes(6),
            bytes([update[1], entry.conduct]),
            update[4:],
            bytes.fromhex(submission.update_root + submission.signature),
            *(weight.to_bytes(_WEIGHT_BYTES) for weight in entry.weights),
        ]
    )


def _unpack(packed: bytes, task: int, round: int, base_root: str) -> Entry:
    submission = Submission(
        task=task,
        round=round,
        author="0x" + packed[:20].hex(),
        base_root=base_root,
        update=join_cid(packed[30], packed[32:64]),
        update_root=packed[64:96].hex(),
        rows=int.from_bytes(packed[20:24]),
        signature=packed[96:_WEIGHTS_AT].hex(),
    )
    starts = range(_WEIGHTS_AT, len(packed), _WEIGHT_BYTES)
    return Entry(
        submission=submission,
        conduct=Conduct(packed[31]),
        pay=int.from_bytes(packed[24:30]),
        weights=tuple(int.from_bytes(packed[at : at + _WEIGHT_BYTES]) for at in starts),
    )
