"""Attacks and faults, for testing defences. A participant's agent knows nothing of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.spec.family import Family
from fedsense.wire.records import Record
from fedsense.wire.update import Update
from fedsense_lab.fleet_settings import Attackers

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class Knowledge:
    """What an attacker knows in a round, as flat changes to the weights."""

    own: Vector
    # A row for each honest participant. It is a call because it costs their training.
    honest: Callable[[], Vector]
    previous: Vector
    rng: np.random.Generator


class Attack(Record):
    """Honest in every way that a subclass leaves alone. Fields are the attack's options."""

    def poison(self, examples: Examples, rng: np.random.Generator) -> Examples:
        return examples

    def forge(self, knowledge: Knowledge) -> Vector:
        return knowledge.own

    def tamper(self, update: Update) -> Update:
        return update


ATTACKS = Family[Attack](
    "attack",
    {
        "sign-flip": "fedsense_lab.attacks.crude:SignFlip",
        "scale": "fedsense_lab.attacks.crude:Scale",
        "noise": "fedsense_lab.attacks.crude:Noise",
        "nan": "fedsense_lab.attacks.crude:NotANumber",
        "label-flip": "fedsense_lab.attacks.bad_data:LabelFlip",
        "sensor-bias": "fedsense_lab.attacks.bad_data:SensorBias",
        "stuck-sensor": "fedsense_lab.attacks.bad_data:StuckSensor",
    },
)


def attack_for(attackers: Attackers) -> Attack:
    return ATTACKS.build(attackers.attack, attackers.options)
