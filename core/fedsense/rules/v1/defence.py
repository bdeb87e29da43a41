"""The default: RONI and FoolsGold calibrated against the round's peers, then FedAvg."""

from collections.abc import Sequence
from typing import ClassVar

from fedsense.rules.checks import Check
from fedsense.rules.defences.unfiltered import Unfiltered
from fedsense.rules.v1.alignment import AlignmentCheck
from fedsense.rules.v1.calibrated_roni import CalibratedRoni
from fedsense.rules.v1.duplicates import DuplicateCheck
from fedsense.rules.v1.labels import LabelCheck
from fedsense.rules.v1.norm import NormLimitCheck
from fedsense.rules.v1.offset import OffsetCheck
from fedsense.rules.v1.originality import OriginalityCheck
from fedsense.rules.v1.plausibility import PlausibilityCheck


class DefaultFilter(Unfiltered):
    title: ClassVar[str] = "Fair filter"
    summary: ClassVar[str] = (
        "Refuses attackers and faulty sensors, and keeps those who only differ."
    )

    # The names of these fields are options in task files.
    norm: NormLimitCheck = NormLimitCheck()
    duplicates: DuplicateCheck = DuplicateCheck()
    course: AlignmentCheck = AlignmentCheck()
    plausibility: PlausibilityCheck = PlausibilityCheck()
    labels: LabelCheck = LabelCheck()
    offset: OffsetCheck = OffsetCheck()
    echo: OriginalityCheck = OriginalityCheck()
    roni: CalibratedRoni = CalibratedRoni()

    def checks(self, has_reference: bool) -> Sequence[Check]:
        """In the order above. Alignment comes early, so that it sees everyone's first round. RONI
        comes last, as free riders' updates would shrink the spread that it measures."""
        checks: list[Check] = [check for _, check in self]
        return [check for check in checks if has_reference or not check.needs_reference]
