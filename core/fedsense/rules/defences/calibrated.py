"""The default: RONI and FoolsGold calibrated against the round's peers, then FedAvg."""

from collections.abc import Sequence
from typing import ClassVar

from fedsense.rules.checks import Check
from fedsense.rules.checks.calibrated_roni import CalibratedRoni
from fedsense.rules.checks.course import CourseCheck
from fedsense.rules.checks.duplicates import DuplicateCheck
from fedsense.rules.checks.echo import EchoCheck
from fedsense.rules.checks.labels import LabelCheck
from fedsense.rules.checks.norm import NormCheck
from fedsense.rules.checks.offset import OffsetCheck
from fedsense.rules.checks.plausibility import PlausibilityCheck
from fedsense.rules.defences.unfiltered import Unfiltered


class Calibrated(Unfiltered):
    title: ClassVar[str] = "Fair filter"
    summary: ClassVar[str] = (
        "Refuses attackers and faulty sensors, and keeps those who only differ."
    )

    norm: NormCheck = NormCheck()
    duplicates: DuplicateCheck = DuplicateCheck()
    course: CourseCheck = CourseCheck()
    plausibility: PlausibilityCheck = PlausibilityCheck()
    labels: LabelCheck = LabelCheck()
    offset: OffsetCheck = OffsetCheck()
    echo: EchoCheck = EchoCheck()
    roni: CalibratedRoni = CalibratedRoni()

    def checks(self, has_reference: bool) -> Sequence[Check]:
        """In the order above. The course comes early, to see everyone's first round, and RONI
        last, as idle updates would narrow its idea of the usual."""
        checks: list[Check] = [check for _, check in self]
        return [check for check in checks if has_reference or not check.needs_reference]
