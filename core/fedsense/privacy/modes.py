"""The privacy modes: what each changes in a round, rules out, and costs a participant."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, Protocol

from pydantic import Field

from fedsense.privacy.central import Calibration
from fedsense.privacy.central_filter import CentralFilter
from fedsense.privacy.local import MOST_STEPS, UNIT_SECONDS, Plan, noisy_count
from fedsense.round.filter import Filter
from fedsense.round.methods import Methods
from fedsense.spec.family import Family
from fedsense.spec.needs import Need, Needs
from fedsense.spec.privacy import Clipping, Unit
from fedsense.spec.published import TaskDefinition
from fedsense.spec.settings import TaskSettings
from fedsense.wire.layout import WEIGHTS, sent
from fedsense.wire.records import Record

if TYPE_CHECKING:
    from fedsense.models.network import Network
    from fedsense.privacy.client_dp import ClientDP
    from fedsense.training.problem import Problem

# Training times follow the data too, and no noise hides them.
_NOT_COVERED_BY_NOISE = frozenset({Need.DATA_WITHOUT_NOISE, Need.TIMINGS})
# To save its budget, an agent trains only once on each model.
_RULED_OUT_BY_NOISE = _NOT_COVERED_BY_NOISE | {Need.FRESH_UPDATES}
# An update's values reach 256, and noise stays within 9 deviations.
_LARGEST_UPLOAD_DEVIATION = 16


class Mode(Protocol):
    rules_out: ClassVar[Needs]

    def epsilon(self, settings: TaskSettings, rows: int, updates: int) -> float | None:
        """A participant's loss, by the rows that it published. None stands for no bound."""
        ...

    def wrap(self, inner: Filter, settings: TaskSettings) -> Filter: ...

    def check_model(self, problem: "Problem") -> None:
        """Refuses a model that cannot be made private."""
        ...

    def client(
        self, problem: "Problem", network: "Network", examples: int, counted: int | None
    ) -> "ClientDP":
        """A participant's side, which loads torch. `counted` is the rows that it has published."""
        ...


class NoNoise(Record):
    title: ClassVar[str] = "No noise"
    summary: ClassVar[str] = (
        "The best model. Readings stay at home, but nothing bounds what updates reveal of them."
    )
    rules_out: ClassVar[Needs] = frozenset()

    def epsilon(self, settings: TaskSettings, rows: int, updates: int) -> float | None:
        return None

    def wrap(self, inner: Filter, settings: TaskSettings) -> Filter:
        return inner

    def check_model(self, problem: "Problem") -> None:
        pass

    def client(
        self, problem: "Problem", network: "Network", examples: int, counted: int | None
    ) -> "ClientDP":
        from fedsense.privacy.client_dp import NoClientDP

        return NoClientDP()


class Local(NoNoise):
    """The noise is in each update already, so the round may do as it likes with them."""

    title: ClassVar[str] = "Participants add noise (local)"
    summary: ClassVar[str] = (
        "Hides a window, a reading or a day from everyone, you included. Training takes several "
        "times as long, the filter is slower to catch, and each person needs thousands of windows."
    )
    rules_out: ClassVar[Needs] = _RULED_OUT_BY_NOISE

    unit: Unit = Field(
        "window",
        title="What epsilon protects",
        description="Windows overlap, so each reading is protected far less than a window. A "
        "reading, or a day or week of them, takes more noise.",
    )

    def epsilon(self, settings: TaskSettings, rows: int, updates: int) -> float:
        return Plan(settings, rows).epsilon(updates)

    def check_model(self, problem: "Problem") -> None:
        from fedsense.privacy.gradients import check_model  # It loads torch.

        check_model(problem.network().module, problem.schema.shape)

    def client(
        self, problem: "Problem", network: "Network", examples: int, counted: int | None
    ) -> "ClientDP":
        from fedsense.privacy.client_dp import LocalDP

        return LocalDP(problem, network, counted or noisy_count(problem.settings, examples))

    def objections(self, methods: Methods) -> Iterator[str]:
        settings = methods.settings
        if (unit := settings.privacy.unit) in UNIT_SECONDS and not settings.data.step:
            yield f"needs data.step to tell how many readings a {unit} has"
        if (steps := (settings.train.steps or 1) * settings.rounds) > MOST_STEPS:
            yield f"accounts for up to {MOST_STEPS:,} training steps in a task, not {steps:,}"


class Central(NoNoise):
    title: ClassVar[str] = "The platform adds noise (central)"
    summary: ClassVar[str] = (
        "Hides all of a participant's readings from the public, but not from you. It needs "
        "hundreds of participants or more. No filter, equal pay, and no challenge of the sum."
    )
    # The coordinator clips each update, and adds noise to their mean.
    needs: ClassVar[Needs] = frozenset(
        {Need.SINGLE_UPDATES, Need.UPDATES_AT_COORDINATOR, Need.WEIGHTED_MEAN}
    )
    rules_out: ClassVar[Needs] = _RULED_OUT_BY_NOISE | {
        Need.PUBLIC_MEASUREMENTS,
        Need.DECLARATIONS,
    }

    clipping: Clipping = Field(
        "fixed",
        title="Bound on an update",
        description="An adaptive one follows the updates' median length, for 5% more noise.",
    )

    def epsilon(self, settings: TaskSettings, rows: int, updates: int) -> float:
        return Calibration(settings).epsilon(updates)

    def wrap(self, inner: Filter, settings: TaskSettings) -> Filter:
        return CentralFilter(inner, settings)

    def client(
        self, problem: "Problem", network: "Network", examples: int, counted: int | None
    ) -> "ClientDP":
        from fedsense.privacy.client_dp import CentralDP

        return CentralDP(problem)

    def objections(self, methods: Methods) -> Iterator[str]:
        settings = methods.settings
        if others := sorted(sent(methods.definition.sizes).keys() - {WEIGHTS}):
            yield f"covers weights alone, and this model or trainer also sends {', '.join(others)}"
        if not settings.train.steps:
            yield "needs train.steps: the time that an epoch takes shows how much data there is"
        if Calibration(settings).upload_noise * settings.privacy.clip > _LARGEST_UPLOAD_DEVIATION:
            yield "would put more noise on an upload than it can hold: raise upload_epsilon"


MODES = Family[Mode](
    "privacy",
    {
        "none": "fedsense.privacy.modes:NoNoise",
        "local": "fedsense.privacy.modes:Local",
        "central": "fedsense.privacy.modes:Central",
    },
)


def mode_of(definition: TaskDefinition) -> Mode:
    return MODES.at(definition.rules_version).build(definition.settings.privacy.mode)


def epsilon_after(settings: TaskSettings, rows: int, updates: int) -> float | None:
    return MODES.build(settings.privacy.mode).epsilon(settings, rows, updates)
