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
    roni: CalibratedRoni = CalibratedRoni()
    echo: EchoCheck = EchoCheck()

    def checks(self, has_reference: bool) -> Sequence[Check]:
        """In the order above. The course precedes RONI so that it sees everyone's first rounds."""
        checks: list[Check] = [check for _, check in self]
        return [check for check in checks if has_reference or not check.needs_reference]
