"""What a learner needs besides its readings: what its earlier rounds left, and shared examples."""

from dataclasses import replace
from typing import TYPE_CHECKING

from fedsense.data.problems import DataProblem
from fedsense.errors import NoUpdateError, UnreachableError
from fedsense.files import write_private
from fedsense.limits import LIMITS
from fedsense.privacy.floor import floor_of
from fedsense.task.reference import unpack_reference
from fedsense.wire.tensors import Tensors, pack_tensors, unpack_tensors
from fedsense_client import Platform
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.training.readings import Readings

if TYPE_CHECKING:
    from fedsense.learner import Learner

_FORMAT, _FILE = "fedsense-kept/1", "kept.safetensors"
# Fingerprints of the examples that the last update was trained on.
_TRAINED_FORMAT, _TRAINED_FILE = "fedsense-trained/1", "trained.safetensors"
_TOO_FEW_NEW = DataProblem(
    kind="few",
    column=None,
    message="Too few of the readings that you last trained on are left, and so few are new "
    "that an update could be solved for them. Add more, or wait for your data to grow.",
)


def load_local_state(folder: TaskFolder) -> Tensors:
    path = folder.path / _FILE
    return unpack_tensors(path.read_bytes(), _FORMAT) if path.exists() else {}


def save_local_state(folder: TaskFolder, learner: "Learner") -> None:
    """After training, and before the update can be sent."""
    if learner.kept:
        write_private(folder.path / _FILE, pack_tensors(learner.kept, _FORMAT))
    if learner.floor_training:
        path = folder.path / _TRAINED_FILE
        content = pack_tensors({"identities": learner.floor_training.identities}, _TRAINED_FORMAT)
        if not path.exists() or path.read_bytes() != content:
            write_private(path, content)


def without_few_new(folder: TaskFolder, readings: Readings) -> Readings:
    """After a start, new examples wait for more just as they do while an agent runs."""
    path, floor = folder.path / _TRAINED_FILE, floor_of(folder.offer.spec)
    if readings.examples is None or floor is None or not path.exists():
        return readings
    before = unpack_tensors(path.read_bytes(), _TRAINED_FORMAT)["identities"]
    if examples := floor.without_few_new(readings.examples, before):
        return replace(readings, examples=examples)
    return replace(readings, examples=None, problems=[_TOO_FEW_NEW, *readings.problems])


def restore_learner(learner: "Learner", folder: TaskFolder, platform: Platform) -> None:
    """Before each round. It has work to do only after a start."""
    learner.kept, spec = learner.kept or load_local_state(folder), folder.offer.spec
    if spec.shared and learner.shared is None:
        try:
            content = platform.get(spec.shared, LIMITS.reference_bytes)
        except UnreachableError as error:
            raise NoUpdateError(f"the task's shared examples are out of reach: {error}") from None
        learner.share(unpack_reference(content, spec.data_schema))
