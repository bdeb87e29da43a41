"""What passes between the platform, its edges and their participants."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from zstandard import ZstdCompressor, ZstdDecompressor, ZstdError

from fedsense.api import Answer, TaskStatus
from fedsense.errors import BadInputError
from fedsense.round.edge_reports import EdgeReport, Url
from fedsense.rules.aggregation import Sum
from fedsense.rules.checks import MethodState
from fedsense.rules.participation import Timing
from fedsense.wire.encryption import SealingKey, seal
from fedsense.wire.layout import Sizes
from fedsense.wire.messages import Domain, Receipt, Signature, Submission
from fedsense.wire.records import Address, Cid, Digest, Record
from fedsense.wire.signatures import Signer, sign_statement, statement_signer
from fedsense.wire.tensors import Tensors, pack_tensors, unpack_tensors

FORMAT = "fedsense-parcel/1"

# Several times what one participant adds to a partial aggregate's JSON.
_BYTES_EACH = 8192


class EdgeSession(Record):
    """Opens an edge's session, whose token hashes to `session_hash`, and says where it listens."""

    url: Url
    session_hash: Digest
    signature: Signature

    @classmethod
    def signed(cls, signer: Signer, domain: Domain, task: int, url: str, session_hash: str) -> Self:
        signature = sign_statement(signer, domain, _session_statement(task, url, session_hash))
        return cls(url=url, session_hash=session_hash, signature=signature)

    def signer(self, domain: Domain, task: int) -> str | None:
        statement = _session_statement(task, self.url, self.session_hash)
        return statement_signer(domain, statement, self.signature)


class NamedEdge(Record):
    # As `fedsense edge` prints it.
    id: Url


class EdgeInfo(Answer):
    address: Address
    url: Url


class EdgeList(Answer):
    edges: tuple[EdgeInfo, ...]


class Attachment(Record):
    """The edge that a participant means to send to, which will wait for it."""

    edge: Address


class Delivery(Answer):
    """With no receipt, there is none yet."""

    receipt: Receipt | None = None


class Receipts(Answer):
    receipts: tuple[Receipt, ...]


class EdgeStatus(Answer):
    """Where a task stands, for one edge."""

    status: TaskStatus
    opened: int
    settled: int
    seconds_left: float = 0.0
    # Those whom it may take in round `opened`, while that is open, and how many of them.
    seated: tuple[Address, ...] = ()
    room: int = 0
    # Those of them who said that they would send to this edge, and have not passed.
    awaited: tuple[Address, ...] = ()
    # For the updates that it has sent up already.
    receipts: tuple[Receipt, ...] = ()


class Start(Answer):
    """What an edge starts a round from."""

    round: int
    model: Cid
    model_root: Digest
    # The public state, and the edge's own private state.
    tallies: dict[str, MethodState]
    histories: Cid | None


class PartialAggregate(Record):
    """An edge's upload. With it goes the sealed sum."""

    format: Literal[1] = 1
    report: EdgeReport
    # In the order of the report's verdicts.
    submissions: tuple[Submission, ...]
    timings: tuple[Timing, ...]

    def packed_with(self, sealed_sum: bytes) -> bytes:
        parts = {"parcel": ZstdCompressor().compress(self.to_bytes()), "sum": sealed_sum}
        tensors: Tensors = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
        return pack_tensors(tensors, FORMAT)

    @classmethod
    def unpacked(cls, content: bytes, people: int) -> tuple[Self, bytes]:
        """`people` is the most that it could be for."""
        tensors = unpack_tensors(content, FORMAT)
        if tensors.keys() != {"parcel", "sum"}:
            raise BadInputError(f"not a {FORMAT} file")
        listed = _inflated(tensors["parcel"].tobytes(), (people + 1) * _BYTES_EACH)
        return cls.parse(listed, "the partial aggregate"), tensors["sum"].tobytes()


def largest_sum_bytes(sizes: Sizes) -> int:
    return 9 * sum(sizes.values()) + 1024


def largest_partial_bytes(sizes: Sizes, people: int) -> int:
    return largest_sum_bytes(sizes) + (people + 1) * _BYTES_EACH


def sum_purpose(task: int, round_number: int, edge: str) -> str:
    return f"fedsense/1 sum task={task} round={round_number} edge={edge}"


def seal_sum(total: Sum, task_key: str, purpose: str) -> bytes:
    """Signs go to the lowest bit, and like bytes together, so the empty high ones pack away."""
    flat = np.concatenate([total.sections[name] for name in sorted(total.sections)])
    planes = ((flat << 1) ^ (flat >> 63)).astype("<i8").view(np.uint8).reshape(-1, 8).T
    return seal(ZstdCompressor(level=1).compress(planes.tobytes()), task_key, purpose)


def open_sum(sealed: bytes, key: SealingKey, purpose: str, sizes: Mapping[str, int]) -> Sum:
    count = sum(sizes.values())
    planes = np.frombuffer(_inflated(key.open(sealed, purpose), 8 * count), np.uint8)
    if len(planes) != 8 * count:
        raise BadInputError("the edge's sum is not of the model's size")
    folded = np.ascontiguousarray(planes.reshape(8, count).T).view("<u8").ravel()
    flat = (folded >> 1).view(np.int64) ^ -(folded & 1).view(np.int64)
    ends = np.cumsum([sizes[name] for name in sorted(sizes)])
    return Sum(dict(zip(sorted(sizes), np.split(flat, ends[:-1]), strict=True)))


def _inflated(packed: bytes, most: int) -> bytes:
    try:
        content = ZstdDecompressor().stream_reader(packed).read(most + 1)
    except ZstdError:
        raise BadInputError("the edge's upload cannot be unpacked") from None
    if len(content) > most:
        raise BadInputError(f"the edge's upload unpacks to more than the {most:,} bytes expected")
    return content


def _session_statement(task: int, url: str, session_hash: str) -> bytes:
    return f"fedsense/1 edge-session {task} {session_hash} {url}".encode()
