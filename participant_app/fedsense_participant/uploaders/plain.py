"""The default uploader: a sealed update, straight to the platform. Others extend it."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from fedsense.api import RoundStatus, RoundStatusQuery
from fedsense.round.contribution import seal_update
from fedsense.wire.cid import cid_of
from fedsense.wire.messages import Receipt, Submission
from fedsense.wire.model import Model
from fedsense.wire.signatures import Signer, sign_submission
from fedsense.wire.update import Update
from fedsense_client import Membership, Platform
from fedsense_client.downloads import ModelDownloads
from fedsense_participant.offer import Offer

Answer = TypeVar("Answer")


class Retry(Protocol):
    def __call__(self, request: Callable[[], Answer]) -> Answer:
        """Repeats the request for as long as it finds its server out of reach."""
        ...


class PlainUploader:
    # In a task with edges, the address of one to use while it works, however far away it is.
    preferred: str | None = None
    # What it last sent the platform itself.
    last_upload = b""

    def __init__(self, platform: Platform, offer: Offer, signer: Signer, persist: Retry) -> None:
        self.platform, self.offer, self.signer, self.persist = platform, offer, signer, persist
        self._downloads = ModelDownloads(platform, offer.spec)

    def prepare(self, membership: Membership) -> None:
        """After joining, and before asking for a turn."""

    def round_status(self, membership: Membership, query: RoundStatusQuery) -> RoundStatus:
        return self._downloads.round_status(membership, query)

    def begin(self, membership: Membership, number: int, model: str) -> Model:
        """Gets all that the round takes, before any training is spent on it."""
        return self.persist(lambda: self._downloads.model(model, membership))

    def deliver(
        self, membership: Membership, number: int, base: Model, update: Update, rows: int
    ) -> Receipt:
        offer, author = self.offer, self.signer.address
        sealed = seal_update(offer.methods, update, offer.spec.task_key, offer.task, number, author)
        submission = self.signed(number, base, sealed, update.tree.root, rows)
        return self.send(membership, submission, sealed)

    def send(self, membership: Membership, submission: Submission, sealed: bytes) -> Receipt:
        self.last_upload = sealed
        return self.persist(lambda: membership.submit(submission, sealed))

    def finish(self, membership: Membership, number: int) -> None:
        """Whatever the round still needs, once the receipt is safe."""

    def signed(self, number: int, base: Model, sealed: bytes, root: str, rows: int) -> Submission:
        # The contract refuses any other base than the chain's, so a false one is an omission.
        return sign_submission(
            self.signer,
            self.offer.domain,
            task=self.offer.task,
            round=number,
            base_root=base.tree.root,
            update=cid_of(sealed),
            update_root=root,
            rows=rows,
        )
