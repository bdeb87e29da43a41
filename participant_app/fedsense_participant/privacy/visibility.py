"""Who can see what of a participant's data in a task, in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

from fedsense.privacy.floor import floor_of
from fedsense.privacy.terms import unit_protected
from fedsense.round.methods import Methods
from fedsense.spec.published import TaskDefinition
from fedsense.spec.settings import TaskSettings
from fedsense.wire.records import Record
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.privacy.budget import Budget, account_of
from fedsense_participant.privacy.cost import Spending
from fedsense_participant.uploaders import uploader_for


class _ModeWords(NamedTuple):
    guarantee: str
    # The count that goes with an update, and what the public record shows of a participant.
    row_count: str | None = "the number of windows you trained on"
    record: str = (
        "{count}{timed}a few measurements of each {measured}, your verdicts, reputation and pay"
    )
    noise_is_own: bool = False
    allows_challenges: bool = True


# No plug-in can add a privacy mode, so this table has all that a participant is told of each.
_MODES = {
    "none": _ModeWords(
        "It adds no noise, so there is no bound on what the model reveals of your readings."
    ),
    "local": _ModeWords(
        "This machine adds noise as it trains. Against anyone, the whole task costs {bound}. "
        "That leaves out how long training takes, which the platform sees.",
        row_count="the number of windows you trained on, blurred by noise",
        noise_is_own=True,
    ),
    "central": _ModeWords(
        "The platform adds noise to the shared model. The whole task costs {bound}, against "
        "everyone but the platform, the operator and its auditors, whom you must trust.",
        row_count=None,
        record="when you took part, your reputation and your pay, which is the same for all",
        allows_challenges=False,
    ),
}


class TaskVisibility(Record):
    id: str
    spending: Spending
    # What the whole task would cost.
    task_epsilon: float | None
    words: list[str]

    @property
    def text(self) -> str:
        spending = self.spending
        title = f"Task {self.id}, {spending.name}"
        if self.task_epsilon:
            title += f": epsilon {spending.epsilon:.3g} of {self.task_epsilon:g} so far"
        if spending.has_reading_epsilon:
            title += f", and at most {spending.reading_epsilon:.3g} for a single reading"
        return "\n  - ".join([title, *self.words])


def privacy_guarantees(definition: TaskDefinition) -> list[str]:
    words = _of_noise(definition.settings)
    if floor := floor_of(definition):
        words.append(
            f"Whatever the task asks, this machine blends at least {floor.examples:,} different "
            "examples of yours into each update, so that none can simply be read back. With fewer "
            "you sit out. An operator who rigs the model itself may still pick some out."
        )
    return words


def _of_noise(settings: TaskSettings) -> list[str]:
    privacy = settings.privacy
    guarantee = _MODES[privacy.mode].guarantee
    if privacy.epsilon is None:
        return [guarantee]
    bound = f"epsilon {privacy.epsilon:g} (delta {privacy.delta:g}) for {unit_protected(settings)}"
    words = [guarantee.format(bound=bound)]
    if early := privacy.upload_epsilon:
        words.append(f"Against those too, noise that this machine adds gives epsilon {early:g}.")
    words.append(
        "A smaller epsilon reveals less. Your agent stops before it passes your own budget."
    )
    return words


def count_sent(methods: Methods) -> str | None:
    return (
        _MODES[methods.settings.privacy.mode].row_count
        if uploader_for(methods).sends_rows
        else None
    )


def holders_see(methods: Methods) -> str:
    """Of the platform and the operator, who hold the task's key."""
    privacy = methods.settings.privacy
    reveals = (
        "Your noise is in them already."
        if _MODES[privacy.mode].noise_is_own or privacy.upload_epsilon
        else "An update may reveal something of the readings behind it."
    )
    usual = f"The platform and the task's operator can open your updates. {reveals}"
    return uploader_for(methods).holders_see or usual


def anyone_sees(methods: Methods) -> str:
    mode = _MODES[methods.settings.privacy.mode]
    record = mode.record.format(
        count=f"{sent}, " if (sent := count_sent(methods)) else "",
        timed="how long you took, " if methods.publishes_timings else "",
        measured=uploader_for(methods).measured,
    )
    seen = f"Anyone can see the shared model and, under your key's address, {record}."
    if methods.uploads.opens_each_update and mode.allows_challenges:
        seen += (
            " If an auditor challenges a round, a small slice of each update becomes public too."
        )
    return seen


def visibility_by_task(budget: Budget, folders: Sequence[TaskFolder]) -> list[TaskVisibility]:
    spent, found = budget.balance().tasks, []
    for folder in folders:
        settings = folder.offer.spec.settings
        spending = spent.get(account_of(folder), Spending.nothing(settings))
        found.append(
            TaskVisibility(
                id=folder.name,
                spending=spending,
                task_epsilon=settings.privacy.epsilon,
                words=[
                    *privacy_guarantees(folder.offer.spec),
                    holders_see(folder.offer.methods),
                    anyone_sees(folder.offer.methods),
                ],
            )
        )
    return found
