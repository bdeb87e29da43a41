"""The clients of a fleet's sites: local training, and the attackers' forged updates."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from fedsense.learner import Contributor, Learner
from fedsense.spec.seeds import generator
from fedsense.task.reference import unpack_reference
from fedsense.topologies import TOPOLOGIES
from fedsense.wire.layout import EVIDENCE, WEIGHTS
from fedsense.wire.model import Floats, Model
from fedsense.wire.update import Update
from fedsense_lab.attacks.adaptive import Rehearsal
from fedsense_lab.attacks.base import Attack, Knowledge, Role, Vector
from fedsense_lab.fleet import Fleet, Site

T = TypeVar("T")


class Clients:
    """Training repeats exactly, so an attacker in any process can work out the honest updates."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        # One client trains at a time: torch's small operations gain nothing from threads.
        self._lock = threading.RLock()
        self._learners: dict[tuple[str, bool], Learner] = {}
        self._round, self._base = 0, fleet.draft.model
        self._previous = np.zeros_like(self._base.floats[WEIGHTS])
        self._cache: dict[tuple[str, ...], Any] = {}

    def contributor(self, site: Site) -> Contributor:
        return _Client(self, site)

    def learner_of(self, site: Site) -> Learner:
        """The learner that makes the site's honest updates."""
        with self._lock:
            return self._learner(site)

    def update(self, site: Site, base: Model, round_number: int) -> Update:
        with self._lock:
            if round_number != self._round:
                self._previous = base.floats[WEIGHTS] - self._base.floats[WEIGHTS]
                self._round, self._base, self._cache = round_number, base, {}
            if site.attack is None or not site.attacks_in(round_number):
                return self._learner(site).encode(self._change(site))
            if site.attack.rehearse:
                forged = self._cached(self._rehearse, "rehearsal")[site.address]
            else:
                forged = self._forge(site, site.attack)
            # Buffers and counters are sent as training left them.
            others = base.sections.keys() - {WEIGHTS, *EVIDENCE}
            rest = self._change(site, poisoned=True) if others else {}
            rest = rest | self._learner(site, poisoned=not site.attack.hide).evidence
            update = self._learner(site).encode(rest | {WEIGHTS: forged})
            route = self._learner(site, poisoned=True).route
            route.start_from(base)
            return site.attack.tamper(route.noted(update))

    def _learner(self, site: Site, *, poisoned: bool = False) -> Learner:
        if (site.address, poisoned) not in self._learners:
            definition, examples = self.fleet.draft.definition, site.train
            if poisoned and site.attack:
                group, rng = self._colluders(site), self._generator(site)
                role = Role(definition, group.index(site), len(group), rng, group[0].train)
                examples = site.attack.poison(examples, role)
            learner = Learner(definition, examples, site.address)
            definition.method(TOPOLOGIES).equip(learner)
            if shared := self.fleet.draft.shared:
                learner.share(unpack_reference(shared, definition.data_schema))
            self._learners[site.address, poisoned] = learner
        return self._learners[site.address, poisoned]

    def _change(self, site: Site, *, poisoned: bool = False) -> Floats:
        learner = self._learner(site, poisoned=poisoned)
        return self._cached(
            lambda: learner.change(self._base, self._round), site.address, str(poisoned)
        )

    def _cached(self, work: Callable[[], T], *key: str) -> T:
        """Attackers reuse the round's updates. A fleet without attackers caches nothing."""
        if not self.fleet.settings.attackers:
            return work()
        if key not in self._cache:
            self._cache[key] = work()
        cached: T = self._cache[key]
        return cached

    def _forge(self, site: Site, attack: Attack) -> Vector:
        knowledge = Knowledge(
            own=lambda: self._change(site, poisoned=True)[WEIGHTS],
            leader=lambda: self._change(self._colluders(site)[0], poisoned=True)[WEIGHTS],
            honest=lambda: self._cached(self._honest_changes, "honest"),
            previous=self._previous,
            rng=self._generator(site, self._round),
        )
        return attack.disguised(knowledge)

    def _honest_changes(self) -> Vector:
        honest = [site for site in self.fleet.active if site.attack is None]
        return np.stack([self._change(site)[WEIGHTS] for site in honest])

    def _rehearse(self) -> dict[str, Vector]:
        sites = self.fleet.active
        forged = {
            site.address: self._forge(site, site.attack)
            for site in sites
            if site.attack and site.attack.rehearse and site.attacks_in(self._round)
        }
        honest = {site.address: self._change(site) for site in sites}
        return self._rehearsal.strongest_accepted(self._base, honest, forged)

    @cached_property
    def _rehearsal(self) -> Rehearsal:
        rows = {site.address: len(site.train) for site in self.fleet.active}
        return Rehearsal(self.fleet.draft, rows)

    def _colluders(self, site: Site) -> list[Site]:
        return [other for other in self.fleet.sites if other.attackers is site.attackers]

    def _generator(self, site: Site, *parts: int) -> np.random.Generator:
        return generator(self.fleet.settings.seed, "attack", site.address, *parts)


class _Client:
    def __init__(self, clients: Clients, site: Site) -> None:
        self._clients, self._site = clients, site

    @property
    def rows(self) -> int:
        return self._clients.learner_of(self._site).rows

    def update(self, base: Model, round_number: int) -> Update:
        return self._clients.update(self._site, base, round_number)
