"""The default: RONI and FoolsGold calibrated against the round's peers, then FedAvg."""

from collections.abc import Sequence

from fedsense.rules.checks import Check
from fedsense.rules.checks.calibrated_roni import CalibratedRoni
from fedsense.rules.checks.course import CourseCheck
from fedsense.rules.checks.duplicates import DuplicateCheck
from fedsense.rules.checks.echo import EchoCheck
from fedsense.rules.checks.norm import NormCheck
from fedsense.rules.checks.plausibility import PlausibilityCheck
from fedsense.rules.defences.unfiltered import Unfiltered


class Calibrated(Unfiltered):
    norm: NormCheck = NormCheck()
    duplicates: DuplicateCheck = DuplicateCheck()
    plausibility: PlausibilityCheck = PlausibilityCheck()
    course: CourseCheck = CourseCheck()
    echo: EchoCheck = EchoCheck()
    roni: CalibratedRoni = CalibratedRoni()

    def checks(self, has_reference: bool) -> Sequence[Check]:
        checks: list[Check] = [
            self.norm,
            self.duplicates,
            self.plausibility,
            self.roni,
            self.course,
            self.echo,
        ]
        return [check for check in checks if has_reference or not check.needs_reference]
