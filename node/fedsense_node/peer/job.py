"""A peer as one of a home's tasks, so that its status, readings and claims work as any other's."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from fedsense.errors import BadInputError
from fedsense.files import write_private
from fedsense.topologies.coalitions.anchors import Anchor
from fedsense.wire.model import Model
from fedsense_node.peer.journal import Journal
from fedsense_node.peer.peer import Peer, Place
from fedsense_participant.agent import Agent, Event, Step
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.jobs.job import Job
from fedsense_participant.storage.progress import State
from fedsense_participant.training.model_choice import OWN_MODEL

_FOLDER, _PLACE = "peer", "place.json"


def place_of(folder: TaskFolder) -> Place | None:
    path = folder.path / _PLACE
    return Place.parse(path.read_bytes(), str(path)) if path.exists() else None


def set_place(folder: TaskFolder, place: Place) -> None:
    write_private(folder.path / _PLACE, place.to_bytes())


class PeerJob(Job):
    command: ClassVar[str] = "peer"

    def _new_agent(self, make: Callable[..., Agent] = Peer) -> Agent:
        place, examples = place_of(self.folder), self._read().examples
        if place is None or examples is None:
            raise BadInputError("a peer needs its readings, and its place from --at")
        own = {"folder": self.folder.path / _FOLDER, "place": place, "examples": examples}
        return super()._new_agent(partial(make, **own, on_mixed=self._mixed))

    def _hear(self, event: Event) -> None:
        """The round that it anchors need not be the one that it last trained for."""
        if event.step == Step.SUBMITTED:
            self._set(round=event.round)
        super()._hear(event)

    def _mixed(self, anchor: Anchor, model: Model) -> None:
        write_private(self.folder.path / OWN_MODEL, model.content)
        taken = sum(each.reason == "accepted" for each in anchor.heard)
        detail = f"Round {anchor.round}: mixed {taken} of the {len(anchor.heard)} models heard."
        plan = Journal(self.folder.path / _FOLDER, model.sizes).plan()
        if plan and not plan.neighbours:
            detail = f"Round {anchor.round}: trained alone, in no coalition, which earns nothing."
        self._tell(State.WAITING, detail)
