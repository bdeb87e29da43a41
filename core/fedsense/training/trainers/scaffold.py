"""SCAFFOLD: each step is corrected for how this participant's data pulls away from everyone's.

A control variate is kept as a change to the weights over one round. A participant's own is what
its optimiser's steps add up to, and the shared one is the model's latest move. The update is the
own variate: corrections cancel in the mean, so leaving them out gives the published step. No
second vector travels, and the filter judges and clips the only one that does.
"""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fedsense.spec.needs import Need, Needs
from fedsense.training.trainers.plain import Plain
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats

if TYPE_CHECKING:
    from fedsense.training.local_training import LocalTraining

# What is kept of the latest round that the participant trained for.
_OWN, _MODEL, _ROUND = "scaffold_own", "scaffold_model", "scaffold_round"


class Scaffold(Plain):
    title: ClassVar[str] = "Correct for drift (SCAFFOLD)"
    summary: ClassVar[str] = (
        "Learns in fewer rounds where data differs widely, if people train with sgd and take part "
        "in most rounds. Uploads are no larger."
    )
    needs: ClassVar[Needs] = frozenset({Need.ONE_MODEL})

    def prepare(self, training: "LocalTraining") -> None:
        kept, model = training.kept, training.base.floats[WEIGHTS]
        nudge = np.zeros_like(model)
        # After a void round the model has not moved, and tells nothing of the others.
        if _OWN in kept and training.round > kept[_ROUND][0] and (model != kept[_MODEL]).any():
            shared = (model - kept[_MODEL]) / np.float32(training.round - kept[_ROUND][0])
            nudge = (shared - kept[_OWN]) / np.float32(training.steps)
            weights, step = training.weights[training.shared], training.step
            correction = weights.new_tensor(nudge)
            training.step = lambda: (step(), weights.add_(correction))

        def finish(change: Floats) -> None:
            change[WEIGHTS] -= training.taken * nudge
            kept[_OWN], kept[_MODEL] = change[WEIGHTS].copy(), model
            kept[_ROUND] = np.array([training.round])

        training.finishers.append(finish)
