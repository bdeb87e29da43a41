"""IPFS content identifiers, computed without an IPFS node.

These are the CIDs that kubo gives with `--cid-version=1 --raw-leaves --chunker=size-1048576`.
"""

from base64 import b32decode, b32encode
from hashlib import sha256
from typing import NamedTuple

BLOCK_BYTES = 1 << 20
_LINKS_PER_NODE = 174
_RAW, _DAG_PB = 0x55, 0x70


class _Node(NamedTuple):
    cid: bytes
    content_bytes: int
    stored_bytes: int


def cid_of(content: bytes) -> str:
    view = memoryview(content)
    blocks = [view[at : at + BLOCK_BYTES] for at in range(0, max(len(view), 1), BLOCK_BYTES)]
    nodes = [_Node(_binary_cid(_RAW, block), len(block), len(block)) for block in blocks]
    while len(nodes) > 1:
        starts = range(0, len(nodes), _LINKS_PER_NODE)
        nodes = [_parent(nodes[at : at + _LINKS_PER_NODE]) for at in starts]
    return cid_from_bytes(nodes[0].cid)


def cid_to_bytes(cid: str) -> bytes:
    """The 36 bytes of a CID: version, codec, hash function, hash length, SHA-256."""
    return b32decode(cid[1:] + "======", casefold=True)


def cid_from_bytes(binary: bytes) -> str:
    return "b" + b32encode(binary).decode().lower().rstrip("=")


def _binary_cid(codec: int, block: bytes | memoryview) -> bytes:
    return bytes([1, codec, 0x12, 32]) + sha256(block).digest()


def _parent(children: list[_Node]) -> _Node:
    """A UnixFS file node, in dag-pb, that links to its children in order."""
    content_bytes = sum(child.content_bytes for child in children)
    links = b"".join(
        _field(2, _field(1, child.cid) + _field(2, b"") + _field(3, child.stored_bytes))
        for child in children
    )
    sizes = b"".join(_field(4, child.content_bytes) for child in children)
    block = links + _field(1, _field(1, 2) + _field(3, content_bytes) + sizes)
    stored_bytes = len(block) + sum(child.stored_bytes for child in children)
    return _Node(_binary_cid(_DAG_PB, block), content_bytes, stored_bytes)


def _field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
