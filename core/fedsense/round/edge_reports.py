"""What an edge signs for a round. It is part of the round's report."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Self

from pydantic import Field, model_validator

from fedsense.rules.verdicts import Verdict
from fedsense.wire.messages import Domain, Receipt, Signature, Submission, Uint32
from fedsense.wire.records import Address, Cid, Digest, Record
from fedsense.wire.signatures import Signer, sign_statement, statement_signer

Url = Annotated[str, Field(max_length=300)]

UNSIGNED = "0" * 130


class EdgeReport(Record):
    task: Uint32
    round: Uint32
    edge: Address
    # Where it serves the updates and private state that it keeps.
    url: Url
    # Of the submissions that it judged.
    judged: Digest
    # As if it were the only edge, and with no pay, which is the platform's to work out.
    verdicts: Annotated[tuple[Verdict, ...], Field(min_length=1)]
    sum: Cid
    # Its filter's private state before and after the round, sealed.
    histories_before: Cid | None
    histories: Cid | None
    signature: Signature = UNSIGNED

    @model_validator(mode="after")
    def _names_every_author(self) -> Self:
        if not all(verdict.members for verdict in self.verdicts):
            raise ValueError("an edge's verdict has no author")
        return self

    @property
    def authors(self) -> list[str]:
        return [verdict.name for verdict in self.verdicts]

    def kept(self, receipts: Iterable[Receipt]) -> list[str]:
        """The CIDs of what the edge keeps for audits, given the round's receipts."""
        authors = set(self.authors)
        updates = [each.submission.update for each in receipts if each.submission.author in authors]
        return [*updates, *filter(None, [self.histories])]

    def signed_by(self, signer: Signer, domain: Domain) -> Self:
        signature = sign_statement(signer, domain, self._statement())
        return self.model_copy(update={"signature": signature})

    def is_signed(self, domain: Domain) -> bool:
        return statement_signer(domain, self._statement(), self.signature) == self.edge

    def _statement(self) -> bytes:
        return b"fedsense/1 edge " + self.model_copy(update={"signature": UNSIGNED}).to_bytes()


def digest_of_submissions(submissions: Iterable[Submission]) -> str:
    ordered = sorted(submissions, key=lambda each: each.author)
    return sha256(b"".join(each.to_bytes() for each in ordered)).hexdigest()
