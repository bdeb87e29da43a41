"""A participant's side of secure aggregation. It checks all that the platform tells it."""

from functools import partial

from fedsense.errors import NoUpdateError, TooLateError
from fedsense.privacy.groups import (
    MaskAssignment,
    UnmaskRequest,
    digest_of,
    draw_groups,
    mask_group,
    mask_key_is_signed,
    sign_mask_key,
    sign_unmasking,
)
from fedsense.privacy.masked_updates import in_units
from fedsense.privacy.masking import Masker
from fedsense.privacy.secure_aggregation import MaskedUploads
from fedsense.round.group_reports import GroupReport
from fedsense.wire.messages import Receipt
from fedsense.wire.model import Model
from fedsense.wire.signatures import Signer
from fedsense.wire.update import Update
from fedsense_client import Membership, Platform
from fedsense_participant.offer import Offer
from fedsense_participant.uploaders.plain import PlainUploader, Retry


class MaskedUploader(PlainUploader):
    holders_see = (
        "The platform and the task's operator can open only the sum of your update and at "
        "least two others, unless another member of your group is in league with them. "
        "Your agent cannot tell if the platform makes such members up."
    )
    measured = "group's sum"
    sends_rows = False

    def __init__(self, platform: Platform, offer: Offer, signer: Signer, retry: Retry) -> None:
        super().__init__(platform, offer, signer, retry)
        self._masking, self._group = MaskedUploads(offer.spec), GroupReport(keys=())
        self._new_key()

    def _new_key(self) -> None:
        offer, self._masker, self._masked_until = self.offer, Masker(), 0
        self._key = sign_mask_key(self.signer, offer.domain, offer.task, self._masker.public_key)

    def register(self, membership: Membership) -> None:
        self.retry(partial(membership.send, "PUT", "/mask-key", json=self._key.model_dump()))

    def begin_round(self, membership: Membership, number: int, model: str) -> Model:
        assignment = self.retry(
            partial(membership.call, MaskAssignment, "GET", f"/rounds/{number}/group")
        )
        if number <= self._masked_until:
            # A restored platform runs a round again, and the same key would give the same masks.
            self._new_key()
        if self._key not in assignment.keys:
            self.register(membership)
            raise NoUpdateError("its group was drawn before the platform had this agent's key")
        self._group = self._checked(assignment, number)
        return super().begin_round(membership, number, model)

    def upload(
        self, membership: Membership, number: int, base: Model, update: Update, rows: int
    ) -> Receipt:
        offer, group = self.offer, mask_group(self._group, self.offer.task, number)
        self._masked_until = number
        masked = self._masker.mask(group, in_units(update))
        sealed = self._masking.envelope.seal(
            masked, offer.spec.task_key, group, self.signer.address
        )
        # The receipt binds the coordinator to this group. Rows have no weight, and stay private.
        submission = self.sign(number, base, sealed, group.digest.hex(), rows=1)
        return self.send(membership, submission, sealed)

    def finish_round(self, membership: Membership, number: int) -> None:
        path, request = f"/rounds/{number}/unmasking", UnmaskRequest(pending=True)
        try:
            while request.pending:
                request = self.retry(partial(membership.call, UnmaskRequest, "GET", path))
            if request.survivors:
                answer = self._answer(request, number)
                self.retry(partial(membership.send, "POST", path, json=answer))
        except TooLateError:  # The round went on without this answer, and the update stands.
            pass

    def _checked(self, assignment: MaskAssignment, number: int) -> GroupReport:
        group, offer = GroupReport(keys=assignment.keys), self.offer
        if group.addresses not in draw_groups(number, assignment.selected, self._masking.size):
            raise NoUpdateError("the platform named another group than the draw gives")
        others = (key for key in group.keys if key != self._key)
        if not all(mask_key_is_signed(key, offer.domain, offer.task) for key in others):
            raise NoUpdateError("the platform passed on a masking key that its owner did not sign")
        return group

    def _answer(self, request: UnmaskRequest, number: int) -> dict[str, object]:
        group = self._group.model_copy(update={"survivors": request.survivors})
        places = [at for at, who in enumerate(group.addresses) if who in request.survivors]
        if not len(places) == len(request.survivors) == len(request.parts):
            raise NoUpdateError("the platform asked to unmask people who are not of this group")
        parts = [bytes.fromhex(part) for part in request.parts]
        answer = self._masker.answer(dict(zip(places, parts, strict=True)))
        masked, heard = mask_group(group, self.offer.task, number), digest_of(parts)
        signed = sign_unmasking(self.signer, self.offer.domain, masked, group, heard, answer)
        return signed.model_dump()
