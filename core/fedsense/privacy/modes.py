"""The privacy modes, as an operator is offered them, and what each costs a participant."""

from typing import ClassVar, Protocol

from pydantic import Field

from fedsense.privacy.central import Calibration
from fedsense.privacy.local import Plan
from fedsense.spec.family import Family
from fedsense.spec.privacy import Clipping, Unit
from fedsense.spec.settings import TaskSettings
from fedsense.wire.records import Record


class Mode(Protocol):
    def epsilon(self, settings: TaskSettings, rows: int, updates: int) -> float | None:
        """A participant's loss, by the rows that it published. None stands for no bound."""
        ...


class NoNoise(Record):
    title: ClassVar[str] = "No noise"
    summary: ClassVar[str] = (
        "The best model. Readings stay at home, but nothing bounds what updates reveal of them."
    )

    def epsilon(self, settings: TaskSettings, rows: int, updates: int) -> None:
        return None


class Local(Record):
    title: ClassVar[str] = "Participants add noise (local)"
    summary: ClassVar[str] = (
        "Hides a window, a reading or a day from everyone, you included. Training takes several "
        "times as long, the filter is slower to catch, and each person needs thousands of windows."
    )

    unit: Unit = Field(
        "window",
        title="What epsilon protects",
        description="Windows overlap, so each reading is protected far less than a window. A "
        "reading, or a day or week of them, takes more noise.",
    )

    def epsilon(self, settings: TaskSettings, rows: int, updates: int) -> float:
        return Plan(settings, rows).epsilon(updates)


class Central(Record):
    title: ClassVar[str] = "The platform adds noise (central)"
    summary: ClassVar[str] = (
        "Hides all of a participant's readings from the public, but not from you. It needs "
        "hundreds of participants or more. No filter, equal pay, and no challenge of the sum."
    )

    clipping: Clipping = Field(
        "fixed",
        title="Bound on an update",
        description="An adaptive one follows the updates' median length, for 5% more noise.",
    )

    def epsilon(self, settings: TaskSettings, rows: int, updates: int) -> float:
        return Calibration(settings).epsilon(updates)


MODES = Family[Mode](
    "privacy",
    {
        "none": "fedsense.privacy.modes:NoNoise",
        "local": "fedsense.privacy.modes:Local",
        "central": "fedsense.privacy.modes:Central",
    },
)


def epsilon_after(settings: TaskSettings, rows: int, updates: int) -> float | None:
    return MODES.build(settings.privacy.mode).epsilon(settings, rows, updates)
