"""Which of a task's models is this participant's, where there are several."""

from typing import TYPE_CHECKING

from fedsense.wire.model import Model
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.training.readings import read_readings

if TYPE_CHECKING:
    from fedsense.training.problem import Problem

# Kept by a peer, whose model never reaches the platform.
OWN_MODEL = "own-model"


def chosen_model(folder: TaskFolder, problem: "Problem", shared: Model) -> Model:
    if (path := folder.path / OWN_MODEL).exists():
        return Model.from_bytes(path.read_bytes(), problem.sizes)
    # Only forks pack several models into one file.
    if shared.annex is None:
        return shared
    from fedsense.topologies.forks.client import own_choice
    from fedsense.training.local_trainer import LocalTrainer

    kept = folder.enrolment()
    examples = read_readings(folder.offer.spec, kept.data, kept.options).examples
    return (
        shared if examples is None else own_choice(shared, LocalTrainer(problem, examples, ()))[1]
    )
