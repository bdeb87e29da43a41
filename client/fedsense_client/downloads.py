"""Each round's model: whole on a fast link, and otherwise as a delta from the one before."""

from contextlib import suppress
from time import perf_counter

from fedsense.codecs.deltas import apply_delta
from fedsense.errors import BadInputError, NotFoundError
from fedsense.spec.published import Spec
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
        # A busy machine makes its own platform seem far away.
        self.is_fast = platform.link.is_local

    def model(self, cid: str, membership: Membership) -> Model:
        if self._held is None or self._held[0] != cid:
            self._held = cid, self._from_delta(cid, membership) or self._whole(cid)
        return self._held[1]

    def _from_delta(self, cid: str, membership: Membership) -> Model | None:
        """None if a delta would not pay, or does not give the model."""
        if self._held is None or self.is_fast:
            return None
        since, old = self._held[0], self._held[1].content
        if len(old) > _SMALL_BYTES:
            with suppress(BadInputError, NotFoundError):
                content = apply_delta(old, membership.delta(cid, since, 2 * len(old)))
                if cid_of(content) == cid:
                    return Model.from_bytes(content, self._spec.sizes)
        return None

    def _whole(self, cid: str) -> Model:
        started = perf_counter()
        model = self._platform.model(cid, self._spec)
        seconds = perf_counter() - started
        self.is_fast |= 4 * sum(self._spec.sizes.values()) > seconds * _FAST_BYTES_PER_SECOND
        return model
