"""FLTrust: trust an update as far as it points the way of one trained on the reference data."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fedsense.rules.checks import Figures, Finding, MethodState
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import CEILING, ONE
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Reason
from fedsense.wire.layout import FRACTION_BITS, WEIGHTS
from fedsense.wire.update import MAX_EXPONENT


class TrustCheck:
    name: ClassVar[str] = "trust"
    needs_reference: ClassVar[bool] = True

    def measure(self, context: RoundContext) -> Figures:
        # Imported here so that judging and public audits do without torch.
        from fedsense.training.local_trainer import LocalTrainer

        reference = context.evaluator
        # An auditor trains again, and training magnifies a GPU's rounding past the tolerance.
        seed = self.name, context.base.cid
        trainer = LocalTrainer(reference.problem, reference.examples, seed, device="cpu")
        trusted = trainer.change(context.base, 0)[WEIGHTS].astype(np.float64)
        length = np.linalg.norm(trusted)
        rows = (update.sections[WEIGHTS].values.astype(np.float64) for update in context.updates)
        with np.errstate(invalid="ignore"):
            cosines = [trusted @ row / (length * np.linalg.norm(row)) for row in rows]
        return {"agreement": np.array(cosines), "trusted_norm": np.full(len(cosines), length)}

    def judge(self, updates: Sequence[MeasuredUpdate], method_state: MethodState) -> list[Finding]:
        return [_finding(update.measurement) for update in updates]


def _finding(measurement: Measurement) -> Finding:
    agreement = measurement.approximate["agreement"]
    if not 0 < agreement < CEILING:
        return Finding(Reason.OPPOSED, blame=False)
    length = measurement.approximate["trusted_norm"] << FRACTION_BITS[WEIGHTS]
    # Stretching past the largest exponent would break the bounds that keep the sum exact.
    most = ONE << (MAX_EXPONENT - measurement.exponents[WEIGHTS])
    return Finding(scale=min(length // measurement.exact["norm"], most), trust=agreement)
