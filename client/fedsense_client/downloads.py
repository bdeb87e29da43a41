"""Downloads each round's model: whole if it is small or the link is fast, or else as a delta."""

from contextlib import suppress
from time import perf_counter

from fedsense.api import RoundStatus, RoundStatusQuery
from fedsense.codecs.deltas import apply_delta
from fedsense.errors import BadInputError, NotFoundError
from fedsense.spec.published import Spec
from fedsense.topologies import model_file_bytes
from fedsense.wire.cid import cid_of
from fedsense.wire.model import Model
from fedsense_client.platform import Membership, Platform

# Near this speed, making and applying a delta takes as long as the bytes that it saves.
_FAST_BYTES_PER_SECOND = 100e6
# Below this, a download is all latency.
_SMALL_BYTES = 16_000


class ModelDownloads:
    def __init__(self, platform: Platform, spec: Spec) -> None:
        self._platform, self._spec = platform, spec
        self._held: tuple[str, Model] | None = None
        self._status: RoundStatus | None = None
        # Whether the last round's model was used. If so, the next is fetched with the round status.
        self._was_wanted = False
        # A busy machine makes its own platform seem far away.
        self.is_fast = platform.link.is_local

    def round_status(self, membership: Membership, query: RoundStatusQuery) -> RoundStatus:
        """Brings a small model with it, unless a delta would be quicker."""
        if not self._was_wanted or self._prefers_delta():
            self._status = membership.round_status(query)
            return self._status
        self._status, content = membership.round_status_with_model(query)
        if content:
            cid = self._status.model
            self._held, self._was_wanted = (cid, self._checked(cid, content)), False
        return self._status

    def model(self, cid: str, membership: Membership) -> Model:
        if self._held is None or self._held[0] != cid:
            self._held = cid, self._from_delta(cid, membership) or self._whole(cid)
        self._was_wanted = True
        return self._held[1]

    def _prefers_delta(self) -> bool:
        return not self.is_fast and model_file_bytes(self._spec) > _SMALL_BYTES

    def _from_delta(self, cid: str, membership: Membership) -> Model | None:
        """None if a delta would not pay, or does not give the model."""
        if self._held is not None and self._prefers_delta():
            since, old = self._held[0], self._held[1].content
            with suppress(BadInputError, NotFoundError):
                delta = membership.delta(cid, since, 2 * len(old))
                return self._checked(cid, apply_delta(old, delta))
        return None

    def _whole(self, cid: str) -> Model:
        started = perf_counter()
        content = self._platform.http.fetch("GET", f"/ipfs/{cid}", model_file_bytes(self._spec))
        self.is_fast |= len(content) > (perf_counter() - started) * _FAST_BYTES_PER_SECOND
        return self._checked(cid, content)

    def _checked(self, cid: str, content: bytes) -> Model:
        """Checks the Merkle root, which signing needs anyway, or the CID if there is an annex."""
        model, status = Model.from_bytes(content, self._spec.sizes), self._status
        if status is not None and status.model == cid and model.annex is None:
            is_sound = model.tree.root == status.model_root
        else:
            is_sound = cid_of(content) == cid
        if not is_sound:
            raise BadInputError(f"{self._platform.link.platform} sent another model than {cid}")
        return model
