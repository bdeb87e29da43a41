"""A fleet's members at work in one process: the honest ones and the attackers."""

import threading

import numpy as np

from fedsense.spec.seeds import generator
from fedsense.training.learner import Contributor, Learner
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats, Model
from fedsense.wire.update import Update
from fedsense_lab.attacks import Knowledge, Vector, attack_for
from fedsense_lab.fleet import Fleet, Site


class Crew:
    """Training repeats exactly, so an attacker in any process can work out the honest updates."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        # One member trains at a time: torch's small operations gain nothing from threads.
        self.turn = threading.RLock()
        self._learners: dict[str, Learner] = {}
        self._round = 0
        self._changes: dict[str, Floats] = {}

    def contributor(self, site: Site) -> Contributor:
        return _Honest(self, site) if site.attackers is None else _Attacker(self, site)

    def learner(self, site: Site) -> Learner:
        if site.address not in self._learners:
            learner = Learner(self.fleet.draft.blueprint, site.train, site.address)
            self._learners[site.address] = learner
        return self._learners[site.address]

    def honest_change(self, site: Site, base: Model, round_number: int) -> Floats:
        if not self.fleet.settings.attackers:
            return self.learner(site).change(base, round_number)
        if round_number != self._round:
            self._round, self._changes = round_number, {}
        if site.address not in self._changes:
            self._changes[site.address] = self.learner(site).change(base, round_number)
        return self._changes[site.address]

    def honest_changes(self, base: Model, round_number: int) -> Vector:
        honest = [site for site in self.fleet.active if site.attackers is None]
        return np.stack([self.honest_change(site, base, round_number)[WEIGHTS] for site in honest])


class _Honest:
    def __init__(self, crew: Crew, site: Site) -> None:
        self._crew, self._site = crew, site
        self._learner = crew.learner(site)
        self.rows = self._learner.rows

    def update(self, base: Model, round_number: int) -> Update:
        with self._crew.turn:
            return self._learner.encode(self._crew.honest_change(self._site, base, round_number))


class _Attacker(_Honest):
    def __init__(self, crew: Crew, site: Site) -> None:
        super().__init__(crew, site)
        assert site.attackers is not None
        self._attack = attack_for(site.attackers)
        self._seed = (crew.fleet.settings.seed, "attack", site.address)
        poisoned = self._attack.poison(site.train, generator(*self._seed))
        self._poisoned = Learner(crew.fleet.draft.blueprint, poisoned, site.address)
        self._last_seen = crew.fleet.draft.model

    def update(self, base: Model, round_number: int) -> Update:
        previous = base.floats[WEIGHTS] - self._last_seen.floats[WEIGHTS]
        self._last_seen = base
        if not self._site.attacks_in(round_number):
            return super().update(base, round_number)
        with self._crew.turn:
            change = self._poisoned.change(base, round_number)
            knowledge = Knowledge(
                own=change[WEIGHTS],
                honest=lambda: self._crew.honest_changes(base, round_number),
                previous=previous,
                rng=generator(*self._seed, round_number),
            )
            forged = change | {WEIGHTS: self._attack.forge(knowledge)}
            return self._attack.tamper(self._poisoned.encode(forged))
