"""How the default filter changes with a task's codec, sharing mode and privacy."""

from collections.abc import Sequence

import numpy as np

from fedsense.codecs import Codec
from fedsense.rules.checks import Check
from fedsense.rules.v1.alignment import AlignmentCheck
from fedsense.rules.v1.heads_only import for_sharing
from fedsense.rules.v1.noisy_alignment import NoisyAlignmentCheck
from fedsense.rules.v1.originality import for_codec
from fedsense.spec.published import Blueprint
from fedsense.wire.layout import WEIGHTS


def adapt_checks(checks: Sequence[Check], blueprint: Blueprint, codec: Codec) -> Sequence[Check]:
    """A defence's checks as this task runs them. Only the default filter's are changed."""
    privacy, weights = blueprint.settings.privacy, blueprint.sizes[WEIGHTS]
    dtype, length = codec.shapes(blueprint.sizes)[WEIGHTS]
    adapted = list(for_codec(checks, weights, np.dtype(dtype).itemsize * length))
    names = [check.name for check in adapted]
    # The noisy test follows a person over rounds, which secure aggregation's groups do not allow.
    if privacy.mode == "local" and not privacy.secure_aggregation and AlignmentCheck.name in names:
        adapted.insert(names.index(AlignmentCheck.name), NoisyAlignmentCheck(weights))
    return for_sharing(blueprint.settings, adapted)
