"""The figures that the checks share, and the keys under which reports store them.

All are in millionths.
"""

from collections.abc import Sequence

from fedsense.rules.verdicts import MeasuredUpdate

# The cosine with the model's change since the task began, plus the median cosine with the round's
# other updates. Above 0 an update points forwards, and below 0 backwards.
ALIGNMENT = "course"
# How far the alignment falls short of the round's median.
LAG = "lag"
# The cosine with a moving average of the author's earlier updates.
SELF_SIMILARITY = "habit"
# The skewness of the change in the class biases. It is measured only under a class split.
BIAS_SKEW = "favour"
# The rise in the logarithm of the reference loss when the update is applied alone.
HARM = "harm"
# How few singular values hold the first layer's change. It falls as spectral flatness rises, so
# it is near 0 for noise and high for a stuck sensor.
CONCENTRATION = "texture"
# How much better the last layer's rows match other classes than their own.
LABEL_SWAP = "swap"


def exact(updates: Sequence[MeasuredUpdate], figure: str) -> list[int]:
    return [update.measurement.exact[figure] for update in updates]


def approximate(updates: Sequence[MeasuredUpdate], figure: str) -> list[int]:
    return [update.measurement.approximate[figure] for update in updates]
