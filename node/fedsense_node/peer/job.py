"""A peer as one of a home's tasks, so that its status, readings and claims work as any other's."""

from collections.abc import Callable
from functools import partial
from ipaddress import ip_address
from typing import ClassVar

from fedsense.errors import BadInputError
from fedsense.export import ExportedModel, Provenance
from fedsense.files import write_private
from fedsense.rules.verdicts import Reason
from fedsense.topologies.coalitions.anchors import Anchor
from fedsense.wire.model import Model
from fedsense_client import Link
from fedsense_node.peer.peer import Peer, PeerSettings
from fedsense_node.peer.store import PeerStore
from fedsense_participant.agent import Agent, Event, EventKind
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.home import Home
from fedsense_participant.jobs.job import Job
from fedsense_participant.storage.progress import State
from fedsense_participant.training.model_choice import OWN_MODEL

_FOLDER, _SETTINGS = "peer", "place.json"


def read_peer_settings(folder: TaskFolder) -> PeerSettings | None:
    path = folder.path / _SETTINGS
    return PeerSettings.parse(path.read_bytes(), str(path)) if path.exists() else None


def save_peer_settings(folder: TaskFolder, settings: PeerSettings) -> None:
    write_private(folder.path / _SETTINGS, settings.to_bytes())


def changed_peer_settings(home: Home, link: Link, changes: dict[str, object]) -> PeerSettings:
    """The settings that the home has for the linked task, if any, with these fields changed."""
    known = (each for each in home.tasks() if each.enrolment().task == link.task)
    before = next(
        (read_peer_settings(it) for it in known if it.enrolment().platform == link.platform), None
    )
    if before is None and "east" not in changes:
        raise BadInputError("say where this microgrid is, with --at EAST NORTH in metres")
    settings = PeerSettings.parse((before.model_dump() if before else {}) | changes, "this peer")
    try:
        is_any = ip_address(settings.host).is_unspecified
    except ValueError:
        is_any = not settings.host
    if is_any and settings.url is None:
        raise BadInputError(f"with --host {settings.host}, give neighbours an address with --url")
    if settings.url and not settings.port:
        return settings.model_copy(update={"port": int(settings.url.rpartition(":")[2])})
    return settings


def export_own_model(folder: TaskFolder) -> ExportedModel:
    offer, kept = folder.offer, folder.path / OWN_MODEL
    if not kept.exists():
        raise BadInputError("this peer has finished no round, so it has no model to export")
    model = Model.from_bytes(kept.read_bytes(), offer.spec.sizes)
    provenance = Provenance(**offer.domain.model_dump(), task=offer.task)
    return ExportedModel.of(offer.spec, model, provenance)


class PeerJob(Job):
    command: ClassVar[str] = "peer"

    def _new_agent(self, make: Callable[..., Agent] = Peer) -> Agent:
        settings, examples = read_peer_settings(self.folder), self._read().examples
        if settings is None or examples is None:
            raise BadInputError("a peer needs its readings, and its place from --at")
        own = {"folder": self.folder.path / _FOLDER, "settings": settings, "examples": examples}
        return super()._new_agent(partial(make, **own, on_mixed=self._mixed))

    def _on_event(self, event: Event) -> None:
        """The round that it anchors need not be the one that it last trained for."""
        if event.kind == EventKind.SUBMITTED:
            self._set(round=event.round)
        super()._on_event(event)

    def _mixed(self, anchor: Anchor, model: Model) -> None:
        write_private(self.folder.path / OWN_MODEL, model.content)
        taken = sum(each.reason == Reason.ACCEPTED for each in anchor.heard)
        detail = f"Round {anchor.round}: mixed {taken} of the {len(anchor.heard)} models heard."
        plan = PeerStore(self.folder.path / _FOLDER, model.sizes).plan()
        if plan and not plan.neighbours:
            detail = f"Round {anchor.round}: trained alone, in no coalition, which earns nothing."
        self._report(State.WAITING, detail)
