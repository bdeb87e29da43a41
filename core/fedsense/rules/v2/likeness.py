"""Keys that hold the same data, or send the same update, are one person, who is paid once."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE
from fedsense.rules.sketches import direction, millionths
from fedsense.rules.v2.directions import pairs
from fedsense.rules.verdicts import MeasuredUpdate, Reason
from fedsense.spec.needs import Need, Needs
from fedsense.wire.layout import DATA_SKETCH
from fedsense.wire.records import Record


class _Likeness(Record):
    name: ClassVar[str]
    needs_reference: ClassVar[bool] = False

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        """Of each group, the key that has been accepted most often stays, so that nobody can push
        a member out by copying it."""
        kept: dict[int, str] = {}
        for update in sorted(updates, key=lambda it: -method_state.get(it.name, 0)):
            kept.setdefault(update.measurement.exact[self.name], update.name)
        staying = set(kept.values())
        method_state |= {who: method_state.get(who, 0) + 1 for who in staying}
        refused = Finding(Reason.DUPLICATE, blame=False)
        return [Finding() if update.name in staying else refused for update in updates]

    def _groups(self, is_alike: NDArray[np.bool_]) -> Figures:
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        labels = connected_components(csr_array(is_alike), directed=False)[1]
        _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
        return {self.name: firsts[places]}


class SameData(_Likeness):
    name: ClassVar[str] = "same_data"
    title: ClassVar[str] = "the test for one file under many keys"
    section: ClassVar[str] = DATA_SKETCH
    left_out_without: ClassVar[Needs] = frozenset(
        {Need.SINGLE_UPDATES, Need.DATA_WITHOUT_NOISE, Need.SEALED_UPDATES}
    )

    # The share of their examples that two keys must have in common.
    overlap_percent: int = Field(50, ge=40, le=100)

    def measure(self, context: RoundContext) -> Figures:
        rows = np.stack(
            [direction(it.sections[DATA_SKETCH].values * 1.0) for it in context.updates]
        )
        # A sketch of zeros must not pass for one that is like no other.
        rows[~rows.any(axis=1)] = direction(np.ones(rows.shape[1]))
        return self._groups(100 * millionths(rows @ rows.T) > self.overlap_percent * ONE)


class SameUpdate(_Likeness):
    name: ClassVar[str] = "same_update"

    # Updates are the same if their cosine is within so many millionths of 1.
    gap_millionths: int = Field(200, ge=1, le=ONE)

    def measure(self, context: RoundContext) -> Figures:
        return self._groups(context.once(pairs) >= 1 - self.gap_millionths / ONE)
