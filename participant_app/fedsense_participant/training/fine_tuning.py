"""The model that a participant predicts with: the shared one, or that fine-tuned at home."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from fedsense.errors import BadInputError
from fedsense.files import write_private
from fedsense.wire.model import Floats, Model
from fedsense.wire.records import Record
from fedsense.wire.tensors import pack_tensors, unpack_tensors
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.training.local_state import load_local_state
from fedsense_participant.training.readings import read_readings

if TYPE_CHECKING:
    from fedsense.training.problem import Problem

_FORMAT, _SWITCH, _MODEL = "fedsense-personal/1", "fine-tune", "personal.safetensors"


class Tuning(Record):
    """How fine-tuning went. The scores are on readings that were held back from it."""

    format: Literal[1] = 1
    # What it started from: the shared model's CID, and the enrolment's revision.
    model: str
    revision: int
    held_back: int = 0
    untuned: float = 0.0
    tuned: float = 0.0
    in_use: bool = False
    # Why there was none.
    obstacle: str = ""

    def words(self, metric: str, form: str) -> str:
        if self.obstacle:
            return f"The model is not fine-tuned: {self.obstacle}."
        tried = f"On {self.held_back:,} of your windows that it held back, fine-tuning"
        if not self.in_use:
            return f"{tried} gained nothing, so the model is used as it was."
        share = f", {abs(self.tuned / self.untuned - 1):.1%} better" if self.untuned else ""
        return (
            f"{tried} took the {metric} from {self.untuned:{form}} to {self.tuned:{form}}{share}. "
            "The rounds may have trained on those windows, so new readings can score worse. "
            "These predictions are by your own model, which never leaves this machine."
        )


def is_fine_tuning(folder: TaskFolder) -> bool:
    return (folder.path / _SWITCH).exists()


def set_fine_tuning(folder: TaskFolder, *, on: bool) -> None:
    """Either way the last result goes, so that turning it on again takes in new readings."""
    (folder.path / _MODEL).unlink(missing_ok=True)
    if on:
        write_private(folder.path / _SWITCH, b"")
    else:
        (folder.path / _SWITCH).unlink(missing_ok=True)


def own_model(folder: TaskFolder, problem: "Problem", model: Model) -> tuple[Floats, Tuning | None]:
    """Fine-tunes once for each shared model, so that it is never left behind."""
    from fedsense.training.personal import personalise, with_local_state
    from fedsense_participant.training.learner import check_memory

    if not is_fine_tuning(folder):
        return with_local_state(model, load_local_state(folder)), None
    path, kept = folder.path / _MODEL, folder.enrolment()
    if path.exists():
        stored = unpack_tensors(path.read_bytes(), _FORMAT)
        tuning = Tuning.parse(stored.pop("tuning").tobytes(), str(path))
        if (tuning.model, tuning.revision) == (model.cid, kept.revision):
            return stored, tuning
    readings = read_readings(folder.offer.spec, kept.data, kept.options)
    untried = Tuning(model=model.cid, revision=kept.revision)
    try:
        if readings.examples is None:
            raise BadInputError("there are too few readings to fine-tune on")
        check_memory(problem, problem.network(), problem.kind.dataset(readings.examples))
        personal = personalise(problem, model, readings.examples, load_local_state(folder))
    except BadInputError as error:
        return with_local_state(model, load_local_state(folder)), untried.model_copy(
            update={"obstacle": str(error)}
        )
    gain = personal.gain
    found = {"held_back": gain.held_back, "untuned": gain.untuned, "tuned": gain.tuned}
    tuning = untried.model_copy(update=found | {"in_use": gain.helps})
    described = {"tuning": np.frombuffer(tuning.to_bytes(), np.uint8)}
    write_private(path, pack_tensors({**personal.floats, **described}, _FORMAT))
    return personal.floats, tuning
