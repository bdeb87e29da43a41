"""Measure: figures about each update. Floats are allowed, and are written down."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedsense.round.contribution import Contribution
from fedsense.round.methods import Methods
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.aggregation import SHARE_BITS
from fedsense.rules.checks import Remembering
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import ONE, to_millionths
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Reason, Verdict
from fedsense.wire.layout import BACKBONE, BUFFERS, COUNTERS, WEIGHTS
from fedsense.wire.model import Model
from fedsense.wire.tensors import Tensors
from fedsense.wire.update import MAX_EXPONENT, Section, Update


@dataclass(frozen=True, eq=False)
class Measured:
    """Both lists are in order of name."""

    contributions: Sequence[Contribution]
    updates: Sequence[MeasuredUpdate]
    # The well-formed updates, as checks and payout rules see them.
    context: RoundContext

    @property
    def private_state(self) -> Tensors:
        """With what the checks remember of this round."""
        return self.context.private_state


def measure(methods: Methods, state: ServerState, inputs: RoundInputs) -> Measured:
    contributions = []
    for each in sorted(inputs.contributions, key=lambda each: each.name):
        fault = fault_of(methods, state.model, each)
        contributions.append(methods.filter.malformed(each, fault) if fault else each)
    sound = {each.name: each.update for each in contributions if isinstance(each.update, Update)}
    context = RoundContext(
        base=state.model,
        names=list(sound),
        updates=list(sound.values()),
        reference=inputs.reference,
        private_state=dict(state.private),
        first_layer=lambda: methods.layers.first,
        class_layer=lambda: methods.layers.classes,
        loss_evaluator=inputs.loss_evaluator,
    )
    found = methods.filter.measure(context, state.public, len(contributions)) if sound else []
    by_name = dict(zip(sound, found, strict=True))
    updates = [
        MeasuredUpdate(
            members=tuple(each.members),
            measurement=Measurement(fault=each.update)
            if isinstance(each.update, Reason)
            else by_name[each.name],
        )
        for each in contributions
    ]
    return Measured(contributions, updates, context)


def appraise(methods: Methods, measured: Measured, scales: Mapping[str, int]) -> dict[str, int]:
    """What each accepted update was worth to the payout rule, once clipped by its scale."""
    if not scales:
        return {}
    context = measured.context
    by_name = dict(zip(context.names, context.updates, strict=True))
    accepted = replace(context, names=list(scales), updates=[by_name[name] for name in scales])
    worth = methods.payout.appraise(accepted, [scale / ONE for scale in scales.values()])
    return {name: to_millionths(value) for name, value in zip(scales, worth, strict=True)}


def remembered(methods: Methods, measured: Measured, accepted: Sequence[Verdict]) -> Tensors:
    """The private state for the next round, once the checks know what the model took."""
    shares = {
        it.name: it.weights[WEIGHTS] * ONE >> SHARE_BITS + it.measurement.exponents[WEIGHTS]
        for it in accepted
    }
    for check in methods.filter.checks:
        if isinstance(check, Remembering):
            check.remember(measured.private_state, shares)
    return measured.private_state


def fault_of(methods: Methods, base: Model, contribution: Contribution) -> Reason | None:
    """Why the contribution cannot be applied to the model, if it cannot."""
    update = contribution.update
    if isinstance(update, Reason):
        return update
    if not any(member.rows for member in contribution.members):
        return Reason.NO_ROWS
    if not all(_in_range(methods, base, *section) for section in update.sections.items()):
        return Reason.OUT_OF_RANGE
    return None if update.sections[WEIGHTS].values.any() else Reason.EMPTY


def _in_range(methods: Methods, base: Model, name: str, section: Section) -> bool:
    """Whether the model could hold the section's change, were it applied alone."""
    values, exponent = section
    if exponent > MAX_EXPONENT:
        return False
    if name in BACKBONE.values():
        return not values.any()
    # Weights are nearly always too far from their bounds to need the pass below.
    if name == WEIGHTS and base.largest_weight + (2**15 << exponent) < 2**31:
        return True
    changed = base.sections[name] + (values.astype(np.int64) << exponent)
    if name == BUFFERS and (changed[methods.layers.variances] < 0).any():
        return False
    lowest = 0 if name == COUNTERS else -(2**31)
    return bool(changed.min() >= lowest and changed.max() < 2**31)
