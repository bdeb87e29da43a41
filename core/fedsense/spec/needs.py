"""What one method of a task may need, and another may rule out.

A method declares either in a class variable, such as `needs = frozenset({Need.ONE_MODEL})`.
`fedsense.task.compatibility` refuses a task in which the two meet.
"""

from enum import Enum


class Need(Enum):
    """A plain task with reference data gives all of these. Each value completes "X needs ..."."""

    REFERENCE = "data.reference"
    ONE_MODEL = "one model for all participants, with each round judged as a whole"
    SINGLE_UPDATES = "each person's own updates"
    UPDATES_AT_COORDINATOR = "every update to reach the coordinator itself"
    UNCOMPRESSED = "updates that are not compressed"
    WEIGHTED_MEAN = "a model that moves by the weighted mean of the updates"
    EARLY_CLOSE = "rounds that close as their places fill (for spare_percent or trial_percent)"
    WHOLE_UPDATES = "the time that a whole update takes, not a partial one"
    TIMINGS = (
        "training times on the record (for an energy allowance, for a menu of deadlines, or to "
        "select by speed)"
    )
    DATA_WITHOUT_NOISE = "to read the data, or send figures, without noise"
    PUBLIC_MEASUREMENTS = "verdicts or pay that show what an update holds"
    DECLARATIONS = "to publish what each participant declares"


Needs = frozenset[Need]
