"""What a learner needs besides its readings: what its earlier rounds left, and shared examples."""

from typing import TYPE_CHECKING

from fedsense.errors import NoUpdateError, UnreachableError
from fedsense.files import write_private
from fedsense.limits import LIMITS
from fedsense.round.reference import unpack_reference
from fedsense.wire.tensors import Tensors, pack_tensors, unpack_tensors
from fedsense_client import Platform
from fedsense_participant.enrolment import TaskFolder

if TYPE_CHECKING:
    from fedsense.training.learner import Learner

_FORMAT, _FILE = "fedsense-kept/1", "kept.safetensors"


def kept_in(folder: TaskFolder) -> Tensors:
    path = folder.path / _FILE
    return unpack_tensors(path.read_bytes(), _FORMAT) if path.exists() else {}


def keep(folder: TaskFolder, kept: Tensors) -> None:
    if kept:
        write_private(folder.path / _FILE, pack_tensors(kept, _FORMAT))


def equip(learner: "Learner", folder: TaskFolder, platform: Platform) -> None:
    """Before each round. It has work to do only after a start."""
    learner.kept, spec = learner.kept or kept_in(folder), folder.offer.spec
    if spec.shared and learner.shared is None:
        try:
            content = platform.get(spec.shared, LIMITS.reference_bytes)
        except UnreachableError as error:
            raise NoUpdateError(f"the task's shared examples are out of reach: {error}") from None
        learner.share(unpack_reference(content, spec.data_schema))
