"""What a peer keeps on disk, so that it survives a crash and any outage of the platform."""

from pathlib import Path
from typing import Literal

import numpy as np

from fedsense.files import read_or_create, write_private
from fedsense.round.state import ServerState
from fedsense.rules.checks import MethodState
from fedsense.topologies.coalitions.anchors import Anchor, Card
from fedsense.wire.encryption import SealingKey
from fedsense.wire.layout import Sizes
from fedsense.wire.model import Model
from fedsense.wire.records import Address, Record
from fedsense.wire.tensors import pack_tensors, unpack_tensors

_STATE_FORMAT = "fedsense-peer/1"
_PRIVATE_PREFIX = "history/"


class CoalitionPlan(Record):
    """What the first round decided for this peer."""

    format: Literal[1] = 1
    coalition: tuple[Address, ...]
    neighbours: dict[Address, Card]


class _PublicState(Record):
    anchor: Anchor | None
    tallies: dict[str, MethodState]


class PeerStore:
    def __init__(self, folder: Path, sizes: Sizes) -> None:
        self._folder, self._sizes = folder, sizes

    @property
    def key(self) -> SealingKey:
        """The one that neighbours seal their models to."""
        return SealingKey(
            read_or_create(self._folder / "key", lambda: SealingKey.generate().secret)
        )

    def queue(self, anchor: Anchor) -> None:
        write_private(self._anchor(anchor.round), anchor.to_bytes())

    def queued(self, number: int) -> Anchor | None:
        path = self._anchor(number)
        return Anchor.parse(path.read_bytes(), str(path)) if path.exists() else None

    def begin(self, plan: CoalitionPlan, model: Model) -> None:
        self.keep(ServerState(model), None)
        write_private(self._folder / "plan.json", plan.to_bytes())

    def plan(self) -> CoalitionPlan | None:
        path = self._folder / "plan.json"
        return CoalitionPlan.parse(path.read_bytes(), str(path)) if path.exists() else None

    def keep(self, state: ServerState, anchor: Anchor | None) -> None:
        """The state holds its anchor, so that a crash cannot keep one without the other."""
        public = _PublicState(anchor=anchor, tallies=dict(state.public))
        tensors = {_PRIVATE_PREFIX + name: values for name, values in state.private.items()}
        for name, content in (("model", state.model.content), ("notes", public.to_bytes())):
            tensors[name] = np.frombuffer(content, np.uint8)
        write_private(self._folder / "state", pack_tensors(tensors, _STATE_FORMAT))
        if anchor is not None:
            self.queue(anchor)

    def kept(self) -> tuple[ServerState, Anchor | None]:
        tensors = unpack_tensors((self._folder / "state").read_bytes(), _STATE_FORMAT)
        model = Model.from_bytes(tensors.pop("model").tobytes(), self._sizes)
        public = _PublicState.parse(tensors.pop("notes").tobytes(), "the peer's state")
        private = {name.removeprefix(_PRIVATE_PREFIX): values for name, values in tensors.items()}
        return ServerState(model, public.tallies, private), public.anchor

    def keep_sent(self, number: int, model: Model) -> None:
        """Before it is signed: a second model for one round would be proof of cheating."""
        write_private(self._sent(number), model.content)
        for old in sorted(self._folder.glob("sent-*"))[:-2]:
            old.unlink()

    def sent(self, number: int) -> Model | None:
        path = self._sent(number)
        return Model.from_bytes(path.read_bytes(), self._sizes) if path.exists() else None

    def _anchor(self, number: int) -> Path:
        return self._folder / "anchors" / f"round-{number:06}.json"

    def _sent(self, number: int) -> Path:
        return self._folder / f"sent-{number:06}"
