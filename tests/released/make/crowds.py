"""Made-up readings, and people who train on them or attack."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fedsense.data.examples import Examples
from fedsense.round.drafting import draft_task
from fedsense.spec.seeds import derive, generator
from fedsense.spec.settings import TaskSettings
from fedsense.training.learner import Learner
from fedsense.wire.signing import Signer
from fedsense_lab.attacks import ATTACKS, Knowledge, Role

LABELS = np.array(list("abcdefghijkl"))


@dataclass(frozen=True)
class Classes:
    """Clouds about a centre for each class. `skew` is the alpha of each person's Dirichlet mix."""

    count: int = 4
    channels: int = 6
    window: int = 1
    skew: float = 100
    apart: float = 1.2
    kind: str = "classify"

    @property
    def data(self):
        features = [f"x{at}" for at in range(self.channels)]
        return {"features": features, "target": "y", "window": self.window}

    def examples(self, rng, rows, held=None, shift=0.0, is_reference=False):
        centres = generator("centres").normal(0, self.apart, (self.count, self.channels))
        mix = rng.dirichlet([1000 if is_reference else self.skew] * self.count)
        which = rng.choice(self.count, rows, p=mix) if held is None else rng.choice(held, rows)
        noise = rng.normal(size=(rows, self.window, self.channels))
        values = (centres[which, None] + noise + shift).reshape(-1, self.channels).astype("f4")
        return Examples(values, np.arange(rows) * self.window, self.window, LABELS[which])


@dataclass(frozen=True)
class Waves:
    """A noisy wave, whose period differs from site to site by up to the share `skew`."""

    window: int = 8
    skew: float = 0.2
    kind: str = "forecast"

    @property
    def data(self):
        return {"features": ["level"], "target": "level", "window": self.window}

    def examples(self, rng, rows, held=None, shift=0.0, is_reference=False):
        period = held or 3 * (1 + (not is_reference) * self.skew * rng.uniform(-1, 1))
        steps = np.arange(rows + self.window)
        wave = np.sin(steps / period + rng.uniform(0, 6)) + rng.normal(shift, 0.2, len(steps))
        wave = wave.astype("f4")
        targets = np.stack([wave[self.window - 1 : -1], wave[self.window :]], axis=1)
        return Examples(wave[:, None], np.arange(rows), self.window, targets)


@dataclass(frozen=True)
class Person:
    # One of the lab's attacks, with its options, and the rounds in which it is made if not all.
    attack: str | None = None
    options: dict = field(default_factory=dict)
    during: Collection[int] | None = None
    # Rounds in which it is offline, and rounds in which it is asked and sends nothing.
    away: Collection[int] = ()
    passes: Collection[int] = ()
    rows: int = 200
    # The classes that it has, or its wave's period.
    held: object = None
    shift: float = 0.0
    wishes: dict = field(default_factory=dict)
    # For some rounds, what is wrong with its upload: "garbage", "root", "rows" or "base".
    faults: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    source: Classes | Waves
    people: list[Person]
    settings: dict
    reference_rows: int = 120
    # What plays it, if not `playing.Star`.
    play: Callable | None = None
    seed: int = 1

    def draft(self, name):
        usual = {
            "name": name,
            "kind": self.source.kind,
            "open": True,
            "rounds": 3,
            "trusted_operators": [],
            "model": {"hidden": [8]},
            "train": {"lr": 0.02, "steps": 8},
        }
        data = self.source.data | self.settings.get("data", {})
        settings = TaskSettings.parse(usual | self.settings | {"data": data})
        sample = partial(self.source.examples, is_reference=True)
        reference = sample(generator("reference"), self.reference_rows or 200)
        if not self.reference_rows:
            data = settings.data.model_copy(update={"reference_rows": 0})
            settings = settings.model_copy(update={"data": data})
        shared = sample(generator("shared"), 40) if settings.data.shared_rows else None
        return draft_task(settings, reference, self.seed, shared=shared)


class Crowd:
    def __init__(self, name, recipe, rulebook):
        self.name, self.people, self.previous = name, recipe.people, None
        self.signers = [Signer(derive(name, at)) for at in range(len(self.people))]
        self.attacks, self.honest, self.poisoned = [], [], []
        blueprint = rulebook.blueprint
        for at, (person, signer) in enumerate(zip(self.people, self.signers, strict=True)):
            rng = generator(name, recipe.seed, at)
            examples = recipe.source.examples(rng, person.rows, person.held, person.shift)
            attack = person.attack and ATTACKS.build(person.attack, person.options)
            poisoned = attack.poison(examples, Role(blueprint, 0, 1, rng)) if attack else examples
            self.attacks.append(attack)
            for learners, own in ((self.honest, examples), (self.poisoned, poisoned)):
                learners.append(Learner(blueprint, own, signer.address))
                rulebook.topology.equip(learners[-1])

    def updates(self, base, number):
        """One for each person."""
        striking = [
            bool(it.attack) and (it.during is None or number in it.during) for it in self.people
        ]
        learners = [(self.poisoned if it else self.honest)[at] for at, it in enumerate(striking)]
        changes = [learner.change(base, number) for learner in learners]
        own, now = [change["weights"] for change in changes], base.floats["weights"]
        step, self.previous = now - (now if self.previous is None else self.previous), now
        honest = np.array([it for it, strikes in zip(own, striking, strict=True) if not strikes])
        updates = []
        for at, (learner, attack) in enumerate(zip(learners, self.attacks, strict=True)):
            if not striking[at]:
                updates.append(learner.encode(changes[at]))
                continue
            leader = own[[it.attack for it in self.people].index(self.people[at].attack)]
            rng = generator(self.name, at, number)
            known = Knowledge(own[at].copy, leader.copy, honest.copy, step, rng)
            forged = changes[at] | {"weights": attack.disguised(known)}
            updates.append(attack.tamper(learner.encode(forged)))
        return updates
