"""What a task's privacy mode promises, and what no audit of it can show.

It names the modes, which are a closed set, so that all of their wording can be read in one place.
"""

from fedsense.errors import BadInputError
from fedsense.privacy.central import Calibration
from fedsense.privacy.floor import floor_of
from fedsense.privacy.local import windows_holding
from fedsense.spec.published import TaskDefinition
from fedsense.spec.settings import TaskSettings


def refuse_more_rounds(settings: TaskSettings) -> None:
    if settings.privacy.mode != "none":
        raise BadInputError(
            f"this task's epsilon of {settings.privacy.budget:g} was promised for "
            f"{settings.rounds} rounds. For more, publish another task"
        )


def unit_protected(settings: TaskSettings) -> str:
    if settings.privacy.mode == "central":
        return "all of one participant's readings"
    if (unit := settings.privacy.unit) == "reading":
        return "the values of one reading"
    if unit != "window":
        return f"the values of one sensor's readings over a {unit}"
    if (overlap := windows_holding(settings.data)) == 1:
        return "one example"
    steps = settings.data.window + settings.data.horizon
    return (
        f"one window of {steps} reading{'s' * (steps > 1)} (a reading can count in up to "
        f"{overlap} windows, so it is protected far less)"
    )


def cautions(settings: TaskSettings, size: int) -> list[str]:
    """For the operator to read before publishing a model of `size` weights."""
    found = _of_noise(settings, size)
    if count := settings.data.shared_rows:
        found.append(
            f"Publishing this task makes {count:,} of your examples public, with all of their "
            "readings. That cannot be undone."
        )
    return found


def floor_notes(definition: TaskDefinition) -> list[str]:
    """What agents will insist on beyond the task's own settings, for its operator."""
    data, train = definition.settings.data, definition.settings.train
    if (floor := floor_of(definition)) is None:
        return []
    notes = []
    is_longer = data.has_columns and floor.readings > floor.examples
    if floor.examples > data.min_windows or is_longer:
        readings = f", from {floor.readings:,} readings or more" if is_longer else ""
        notes.append(
            f"To keep their readings private, participants sit out until they have "
            f"{floor.examples:,} different examples{readings}. A wider model needs more."
        )
    if train.steps and train.steps * train.batch_size < floor.examples:
        notes.append(
            f"train.steps times train.batch_size is under {floor.examples:,}, so agents will "
            "train in batches of that many."
        )
    return notes


def _of_noise(settings: TaskSettings, size: int) -> list[str]:
    privacy = settings.privacy
    if privacy.mode == "none":
        return []
    promise = (
        f"Epsilon is {privacy.budget:g} at delta {privacy.delta:g}, for "
        f"{unit_protected(settings)}. It covers {settings.rounds:,} rounds, and no more can "
        "be added."
    )
    if privacy.mode == "local":
        overlaps = privacy.unit == "window" and windows_holding(settings.data) > 1
        advice = 'To protect each reading at this epsilon, set privacy.unit to "reading".'
        return [promise, advice] if overlaps else [promise]
    calibration = Calibration(settings)
    crowd = max(settings.min_updates, settings.min_participants)
    return [
        promise,
        f"Central privacy needs a large crowd. With {crowd:,} updates, a round's noise is "
        f"{calibration.noise_to_signal(size, crowd):.3g} times as long as the most that they can "
        f"change the model. It takes about {calibration.crowd(size):,} to match it; a smaller "
        "model or fewer rounds take fewer.",
        "No update is filtered, all are paid alike, and no sum can be challenged.",
    ]


def beyond_audit(settings: TaskSettings) -> list[str]:
    privacy = settings.privacy
    limits = []
    if privacy.mode == "local" or privacy.upload_epsilon:
        limits.append(
            "Whether participants clipped and added their noise: it is secret, so no replay can "
            "repeat it."
        )
    if privacy.mode == "central":
        limits += [
            "Whether those who hold the task's key kept it, the updates and the noise to "
            "themselves. Epsilon does not hold against them.",
            "Without the key, whether the coordinator clipped and added noise. With it that is "
            "replayed, but the contract cannot decide it, so a wrong sum costs no bond.",
        ]
    return limits
