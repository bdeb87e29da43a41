"""Methods that would carry data past the noise. Publisher, agent and auditor all refuse them."""

from collections.abc import Iterator

from fedsense.errors import BadInputError
from fedsense.privacy.central import Calibration
from fedsense.privacy.local import MOST_STEPS, UNIT_SECONDS
from fedsense.spec.published import Blueprint
from fedsense.training.trainers import TRAINERS
from fedsense.wire.layout import WEIGHTS, sent

# An update's values reach 256, and noise stays within 9 deviations.
_LARGEST_UPLOAD_DEVIATION = 16


def refuse(mode: str, reasons: Iterator[str]) -> None:
    for reason in reasons:
        raise BadInputError(f"{mode} privacy {reason}")


def local_leaks(blueprint: Blueprint) -> Iterator[str]:
    settings = blueprint.settings
    yield from _either(blueprint)
    if (unit := settings.privacy.unit) in UNIT_SECONDS and not settings.data.step:
        yield f"needs data.step to tell how many readings a {unit} has"
    if (steps := (settings.train.steps or 1) * settings.rounds) > MOST_STEPS:
        yield f"accounts for up to {MOST_STEPS:,} training steps in a task, not {steps:,}"


def central_leaks(blueprint: Blueprint) -> Iterator[str]:
    settings, privacy = blueprint.settings, blueprint.settings.privacy
    yield from _either(blueprint)
    for key, only, why in (
        ("defence", "none", "a verdict would show what an update holds"),
        ("payout", "equal", "pay would show what an update holds"),
        ("selection", "reputation", "other rules publish more about each participant"),
        ("topology", "star", "the coordinator must clip each participant's own update"),
    ):
        if getattr(settings, key).name != only:
            yield f'needs {key} "{only}", as {why}'
    if others := sorted(sent(blueprint.sizes).keys() - {WEIGHTS}):
        yield f"covers weights alone, and this model or trainer also sends {', '.join(others)}"
    if not settings.train.steps:
        yield "needs train.steps: the time that an epoch takes shows how much data there is"
    if privacy.upload_epsilon and settings.codec.name != "int16":
        yield 'with upload_epsilon needs codec "int16", as the others would cut the noise away'
    if Calibration(settings).upload_noise * privacy.clip > _LARGEST_UPLOAD_DEVIATION:
        yield "would put more noise on an upload than it can hold: raise upload_epsilon"


def _either(blueprint: Blueprint) -> Iterator[str]:
    settings = blueprint.settings
    trainer = blueprint.method(TRAINERS)
    if trainer.claims or not trainer.reads_only_gradients:
        yield f"rules out the {settings.trainer.name} trainer, which sends figures without noise"
    if settings.topology.name not in ("star", "edge"):
        yield f"rules out the {settings.topology.name} topology, which reads data without noise"
    for is_chosen, what in (
        (settings.payout.options.get("energy_cap"), "pay an energy allowance"),
        (settings.payout.name == "menu", "pay by a menu of deadlines"),
        (settings.selection.name == "fedcs", "select by speed"),
    ):
        if is_chosen:
            yield f"keeps training times off the record, so it cannot {what}"
