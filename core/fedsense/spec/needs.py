"""What one method of a task may need, and another may rule out.

A method declares either in a class variable, such as `needs = frozenset({Need.ONE_MODEL})`.
`fedsense.task.compatibility` refuses a task in which the two meet.
"""

from enum import Enum


class Need(Enum):
    """A task with reference data and the default methods meets all of these.

    Each value is the refusal, which names the method that has the need and then the other.
    """

    REFERENCE = "{} needs data.reference, and {} has no reference data"
    # Declare it too for a method that must see a whole round, or that keeps a figure for the whole
    # task: forks run a method once for each cluster, with that cluster's part of the reward.
    ONE_MODEL = "{} needs one model that all participants share, and {} has several"
    WHOLE_MODEL = (
        "{} needs the platform to hold the model that people use, and under {} each has its own"
    )
    SEALED_UPDATES = "{} needs updates that other participants cannot open, and under {} they can"
    SINGLE_UPDATES = "{} needs each person's own updates, and {} shows only the sums of groups"
    UPDATES_AT_COORDINATOR = "{} needs every update to reach the platform, and under {} none does"
    UNCOMPRESSED = "{} needs uncompressed updates, and {} compresses them"
    WEIGHTED_MEAN = "{} needs a weighted mean of the updates, and {} combines them in another way"
    EARLY_CLOSE = (
        "{} needs a round to close as its places fill, and {} delivers updates all at once: set "
        "spare_percent, and any trial_percent, to 0"
    )
    WHOLE_UPDATES = "{} goes by the time that a whole update takes, and {} sends partial ones"
    TIMINGS = "{} needs training times on the record, and {} keeps them off it"
    DATA_WITHOUT_NOISE = "{} reveals something of the data without noise, which {} does not allow"
    FRESH_UPDATES = (
        "{} needs new updates after a round that left the model as it was, and under {} agents "
        "send the same ones again"
    )
    PUBLIC_MEASUREMENTS = "{} publishes what it measures of each update, which {} does not allow"
    DECLARATIONS = "{} publishes what each participant declares, which {} does not allow"


Needs = frozenset[Need]
