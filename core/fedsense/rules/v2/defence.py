"""The default: real data qualifies, one file is paid once, and a guard watches the model."""

from collections.abc import Sequence
from typing import ClassVar

from fedsense.rules.checks import Check
from fedsense.rules.defences.unfiltered import Unfiltered
from fedsense.rules.v2.guard import ModelGuard
from fedsense.rules.v2.likeness import SameData, SameUpdate
from fedsense.rules.v2.qualification import Qualification
from fedsense.rules.v2.screening import Screening


class LayeredFilter(Unfiltered):
    title: ClassVar[str] = "Fair filter"
    summary: ClassVar[str] = (
        "Pays for real data once, refuses attackers, and keeps those who only differ."
    )

    # The names of these fields are options in task files.
    qualification: Qualification = Qualification()
    screening: Screening = Screening()
    same_data: SameData = SameData()
    same_update: SameUpdate = SameUpdate()
    guard: ModelGuard = ModelGuard()

    def checks(self, has_reference: bool) -> Sequence[Check]:
        """Screening comes before likeness, so that each of a person's keys bears its evidence."""
        return [check for _, check in self]
