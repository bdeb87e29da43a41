"""How the default filter changes with a task's codec, sharing mode and privacy."""

from collections.abc import Sequence

import numpy as np

from fedsense.codecs import Codec
from fedsense.rules.checks import Check
from fedsense.rules.v1.alignment import AlignmentCheck
from fedsense.rules.v1.heads_only import for_sharing
from fedsense.rules.v1.noisy_alignment import NoisyAlignmentCheck
from fedsense.rules.v1.originality import for_codec
from fedsense.spec.published import TaskDefinition
from fedsense.wire.layout import WEIGHTS


def adapt_checks(
    checks: Sequence[Check], definition: TaskDefinition, codec: Codec
) -> Sequence[Check]:
    """A defence's checks as this task runs them. Only the default filter's are changed."""
    privacy, weights = definition.settings.privacy, definition.sizes[WEIGHTS]
    dtype, length = codec.shapes(definition.sizes)[WEIGHTS]
    adapted = list(for_codec(checks, weights, np.dtype(dtype).itemsize * length))
    names = [check.name for check in adapted]
    # The noisy test follows a person over rounds, which secure aggregation's groups do not allow.
    if privacy.mode == "local" and not privacy.secure_aggregation and AlignmentCheck.name in names:
        adapted.insert(names.index(AlignmentCheck.name), NoisyAlignmentCheck(weights))
    return for_sharing(definition.settings, adapted)
