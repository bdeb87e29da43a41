"""Attacks and faults, for testing defences. A participant's agent knows nothing of them."""

from pathlib import Path

from fedsense.spec.family import Family
from fedsense_lab.attacks.base import Attack
from fedsense_lab.attacks.custom import CustomAttack, load_function
from fedsense_lab.fleet_settings import Attackers

ATTACKS = Family[Attack](
    "attack",
    {
        "sign-flip": "fedsense_lab.attacks.model_poisoning:SignFlip",
        "on-off": "fedsense_lab.attacks.model_poisoning:OnOff",
        "scale": "fedsense_lab.attacks.model_poisoning:Scale",
        "noise": "fedsense_lab.attacks.model_poisoning:Noise",
        "nan": "fedsense_lab.attacks.model_poisoning:NotANumber",
        "label-flip": "fedsense_lab.attacks.data_poisoning:LabelFlip",
        "sybil": "fedsense_lab.attacks.data_poisoning:Sybil",
        "sensor-bias": "fedsense_lab.attacks.data_poisoning:SensorBias",
        "stuck-sensor": "fedsense_lab.attacks.junk:StuckSensor",
        "shuffled": "fedsense_lab.attacks.junk:Shuffled",
        "invented": "fedsense_lab.attacks.junk:Invented",
        "wrong-unit": "fedsense_lab.attacks.junk:WrongUnit",
        "one-file": "fedsense_lab.attacks.junk:OneFile",
        "backdoor": "fedsense_lab.attacks.backdoors:Backdoor",
        "distributed-backdoor": "fedsense_lab.attacks.backdoors:DistributedBackdoor",
        "alie": "fedsense_lab.attacks.omniscient:LittleIsEnough",
        "ipm": "fedsense_lab.attacks.omniscient:InnerProduct",
        "min-max": "fedsense_lab.attacks.omniscient:MinMax",
        "fang": "fedsense_lab.attacks.omniscient:Fang",
        "free-ride": "fedsense_lab.attacks.free_riders:FreeRide",
        "copy": "fedsense_lab.attacks.free_riders:Copy",
        "under-threshold": "fedsense_lab.attacks.adaptive:UnderThreshold",
    },
)


def attack_for(attackers: Attackers, folder: Path) -> Attack:
    """`folder` is the task file's, from which `FILE.py:FUNCTION` is found."""
    file, _, function = attackers.attack.rpartition(":")
    if not file:
        return ATTACKS.build(attackers.attack, attackers.options)

    given = {"function": load_function(folder / file, function)}
    return CustomAttack.parse(attackers.options | given, "task", within="attack")
