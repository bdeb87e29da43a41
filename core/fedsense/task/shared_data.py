"""A few public examples that everyone trains on beside their own, against skew.

They must give away nothing of the sealed reference sample, by which updates are judged and paid.
"""

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.data.fingerprints import fingerprints
from fedsense.errors import BadInputError
from fedsense.kinds import KINDS
from fedsense.spec.published import TaskDefinition
from fedsense.spec.seeds import generator
from fedsense.spec.settings import TaskSettings
from fedsense.task.reference import pack_reference, unpack_reference
from fedsense.training.problem import Problem
from fedsense.wire.cid import cid_of


def draw_shared(
    settings: TaskSettings, source: Examples | None, sealed: Examples | None, seed: int
) -> bytes | None:
    """`data.shared_rows` of the source, as bytes to publish."""
    count = settings.data.shared_rows
    if source is None and not count:
        return None
    if source is None or not count:
        raise BadInputError(
            "shared examples need both data.shared, a file, and data.shared_rows, the number of "
            "its examples that become public"
        )
    if sealed is not None:
        source = source.take(np.flatnonzero(~_touching(source, sealed, settings.data.horizon)))
    if len(source) < count:
        raise BadInputError(
            f"data.shared_rows is {count:,}, and data.shared has {len(source):,} examples that "
            "share no reading with the sealed reference sample"
        )
    drawn = KINDS.member(settings.kind).draw(source, count, generator(seed, "shared"))
    return pack_reference(source.take(drawn).compact())


def check_shared(
    definition: TaskDefinition, problem: Problem, content: bytes | None, sealed: Examples | None
) -> None:
    if definition.shared != (content and cid_of(content)):
        raise BadInputError("the definition and the upload disagree on the shared examples")
    count = 0
    if content:
        shared = unpack_reference(content, definition.data_schema)
        dataset, count = problem.kind.dataset(shared), len(shared)
        if len(dataset.targets) != count or not all(it.isfinite().all() for it in dataset.passes()):
            raise BadInputError("the shared examples are incomplete")
        if sealed is not None and _touching(shared, sealed, 0).any():
            raise BadInputError("the shared examples include some of the sealed reference sample")
    if count != (stated := definition.settings.data.shared_rows):
        raise BadInputError(f"there are {count:,} shared examples, not {stated:,}")


def _touching(examples: Examples, sealed: Examples, horizon: int) -> NDArray[np.bool_]:
    """Which examples are also sealed, or overlap one that is, in readings or in outcomes."""
    twins = np.sort(examples.starts[np.isin(_fingerprints(examples), _fingerprints(sealed))])
    reach = examples.window + horizon - 1
    first = np.searchsorted(twins, examples.starts - reach)
    return np.asarray(np.searchsorted(twins, examples.starts + reach, "right") > first)


def _fingerprints(examples: Examples) -> NDArray[np.uint64]:
    return fingerprints(examples, examples.readings.astype(np.float32))
