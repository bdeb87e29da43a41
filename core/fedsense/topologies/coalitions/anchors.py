"""What a peer queues after each round, and makes public in place of an update."""

from collections import defaultdict
from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedsense.errors import BadInputError
from fedsense.rules.verdicts import Reason
from fedsense.spec.published import TaskDefinition
from fedsense.topologies.coalitions.grid import Profile
from fedsense.wire.messages import Domain, Signature, Uint32
from fedsense.wire.records import Address, Digest, Record
from fedsense.wire.signatures import Signer, sign_statement, statement_signer

ANCHOR_BYTES = 4096
MOST_REACH = 4

Url = Annotated[
    str, Field(pattern=r"^http://([A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$", max_length=280)
]

_NO_CHAIN = Domain(chain_id=0, contract="0x" + "0" * 40)


class SigningScope:
    """What peers sign under. A published spec holds its task's key, so no two are the same."""

    def __init__(self, definition: TaskDefinition) -> None:
        self._prefix = f"fedsense/1 peer {sha256(definition.to_bytes()).hexdigest()} "

    def sign(self, signer: Signer, text: str) -> str:
        return sign_statement(signer, _NO_CHAIN, (self._prefix + text).encode())

    def signer(self, text: str, signature: str) -> str | None:
        return statement_signer(_NO_CHAIN, (self._prefix + text).encode(), signature)


class Card(Record):
    """How a peer is reached, and what its coalition is formed from."""

    url: Url
    key: Digest
    profile: Profile


class Statement(Record):
    """An author's word that this is the one model that it sends its neighbours in a round."""

    author: Address
    model: Digest
    signature: Signature

    @classmethod
    def of(cls, signer: Signer, scope: SigningScope, number: int, content: bytes) -> Self:
        model = sha256(content).hexdigest()
        signature = scope.sign(signer, f"sent {number} {model}")
        return cls(author=signer.address, model=model, signature=signature)

    def is_signed(self, scope: SigningScope, number: int) -> bool:
        return scope.signer(f"sent {number} {self.model}", self.signature) == self.author


class Attestation(Record):
    """A neighbour's statement, and what the witness's own filter made of that model."""

    statement: Statement
    reason: Reason


class Anchor(Record):
    format: Literal[1] = 1
    # Among the rounds that count. The first forms the coalitions, and has a card and no more.
    round: Uint32
    card: Card | None = None
    sent: Statement | None = None
    heard: Annotated[tuple[Attestation, ...], Field(max_length=2 * MOST_REACH)] = ()
    # The SHA-256 of the model that the peer ends the round with, and of its anchor before.
    mixed: Digest | None = None
    previous: Digest | None = None

    @model_validator(mode="after")
    def _has_what_its_round_needs(self) -> Self:
        if (self.card is None, self.sent is None) != (self.round != 1, self.round == 1):
            raise ValueError("the first round's anchor has a card, and any other a statement")
        return self

    @property
    def content(self) -> bytes:
        """Padded with spaces, as every upload of a task has one size."""
        return self.to_bytes().ljust(ANCHOR_BYTES)

    @property
    def digest(self) -> str:
        return sha256(self.content).hexdigest()


def read_anchor(content: bytes) -> Anchor | None:
    try:
        return Anchor.parse(content)
    except BadInputError:
        return None


def count_attestations(
    anchors: Mapping[str, Anchor], links: Mapping[str, list[str]], scope: SigningScope
) -> dict[str, dict[str, int]]:
    """For each author, what its neighbours say of it. Only a signed statement counts as heard."""
    heard: dict[str, dict[str, Attestation]] = defaultdict(dict)
    for witness, anchor in anchors.items():
        for each in anchor.heard:
            author = each.statement.author
            if author in links.get(witness, ()) and each.statement.is_signed(scope, anchor.round):
                heard[author][witness] = each
    figures = {}
    for author, anchor in anchors.items():
        assert anchor.sent is not None
        said = heard[author].values()
        figures[author] = {
            "witnesses": len(said),
            "vouched": sum(each.reason == Reason.ACCEPTED for each in said),
            "models": len({anchor.sent.model, *(each.statement.model for each in said)}),
        }
    return figures
