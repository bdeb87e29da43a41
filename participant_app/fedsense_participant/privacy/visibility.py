"""Who can see what of a participant's data in a task, in plain words."""

from collections.abc import Sequence

from fedsense.privacy.floor import floor_of
from fedsense.privacy.terms import unit_protected
from fedsense.round.methods import Methods
from fedsense.spec.published import TaskDefinition
from fedsense.spec.settings import TaskSettings
from fedsense.wire.records import Record
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.privacy.budget import Budget, account_of
from fedsense_participant.privacy.cost import Spending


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
        if spending.mode == "local" and spending.updates:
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
    if privacy.mode == "none":
        return [
            "It adds no noise, so there is no bound on what the model reveals of your readings."
        ]
    bound = f"epsilon {privacy.budget:g} (delta {privacy.delta:g}) for {unit_protected(settings)}"
    if privacy.mode == "local":
        who = (
            f"This machine adds noise as it trains. Against anyone, the whole task costs {bound}. "
            "That leaves out how long training takes, which the platform sees."
        )
    else:
        who = (
            f"The platform adds noise to the shared model. The whole task costs {bound}, against "
            "everyone but the platform, the operator and its auditors, whom you must trust."
        )
    early = (
        f"Against those too, noise that this machine adds gives epsilon {privacy.upload_epsilon:g}."
        if privacy.upload_epsilon
        else ""
    )
    return [
        *filter(None, [who, early]),
        "A smaller epsilon reveals less. Your agent stops before it passes your own budget.",
    ]


def count_sent(settings: TaskSettings) -> str | None:
    if settings.privacy.secure_aggregation or settings.privacy.mode == "central":
        return None
    noise = ", blurred by noise" if settings.privacy.mode == "local" else ""
    return f"the number of windows you trained on{noise}"


def holders_see(settings: TaskSettings) -> str:
    """Of the platform and the operator, who hold the task's key."""
    privacy = settings.privacy
    noisy = privacy.mode == "local" or privacy.upload_epsilon
    if privacy.secure_aggregation:
        return (
            "The platform and the task's operator can open only the sum of your update and at "
            "least two others, unless another member of your group is in league with them. "
            "Your agent cannot tell if the platform makes such members up."
        )
    reveals = (
        "Your noise is in them already."
        if noisy
        else "An update may reveal something of the readings behind it."
    )
    return f"The platform and the task's operator can open your updates. {reveals}"


def anyone_sees(methods: Methods) -> str:
    settings = methods.settings
    seen = "Anyone can see the shared model and, under your key's address,"
    if settings.privacy.mode == "central":
        return (
            f"{seen} when you took part, your reputation and your pay, which is the same for all."
        )
    count = f"{sent}, " if (sent := count_sent(settings)) else ""
    whose = "group's sum" if settings.privacy.secure_aggregation else "update"
    timed = "how long you took, " if settings.privacy.mode == "none" else ""
    seen += f" {count}{timed}a few measurements of each {whose}, your verdicts, reputation and pay."
    if methods.uploads.opens_each_update:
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
                    holders_see(settings),
                    anyone_sees(folder.offer.methods),
                ],
            )
        )
    return found
