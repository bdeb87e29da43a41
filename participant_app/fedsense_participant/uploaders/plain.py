"""The default uploader: it encrypts an update and sends it to the platform. Others extend it."""

from collections.abc import Callable
from typing import ClassVar, Protocol, TypeVar

from fedsense.api import RoundStatus, RoundStatusQuery
from fedsense.round.open import PlainUploads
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
    # What consent says of this protocol. The first replaces the usual text on the key's holders.
    holders_see: ClassVar[str] = ""
    other_readers: ClassVar[str] = ""
    measured: ClassVar[str] = "update"
    sends_rows: ClassVar[bool] = True

    # In a task with edges, the address of one to use while it works, however far away it is.
    preferred: str | None = None
    # The encrypted update that it last sent straight to the platform.
    last_upload = b""

    def __init__(self, platform: Platform, offer: Offer, signer: Signer, retry: Retry) -> None:
        self.platform, self.offer, self.signer, self.retry = platform, offer, signer, retry
        self._downloads = ModelDownloads(platform, offer.spec)
        self._protocol = PlainUploads(offer.spec)

    def register(self, membership: Membership) -> None:
        """Called after joining, before the first round."""

    def round_status(self, membership: Membership, query: RoundStatusQuery) -> RoundStatus:
        return self._downloads.round_status(membership, query)

    def begin_round(self, membership: Membership, number: int, model: str) -> Model:
        """Returns the round's model. Anything that can rule the round out fails here, early."""
        return self.retry(lambda: self._downloads.model(model, membership))

    def upload(
        self, membership: Membership, number: int, base: Model, update: Update, rows: int
    ) -> Receipt:
        offer, author = self.offer, self.signer.address
        sealed = self._protocol.seal(update, offer.spec.task_key, offer.task, number, author)
        submission = self.sign(number, base, sealed, update.tree.root, rows)
        return self.send(membership, submission, sealed)

    def send(self, membership: Membership, submission: Submission, sealed: bytes) -> Receipt:
        self.last_upload = sealed
        return self.retry(lambda: membership.submit(submission, sealed))

    def finish_round(self, membership: Membership, number: int) -> None:
        """Called once the receipt is saved, for whatever else the round needs."""

    def sign(self, number: int, base: Model, sealed: bytes, root: str, rows: int) -> Submission:
        # The contract records only the chain's base model. A receipt for another proves a fault.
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
