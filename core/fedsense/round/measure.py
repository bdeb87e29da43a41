"""Measuring a round's updates. This step may use floats, and writes them down."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedsense.round.contribution import Contribution
from fedsense.round.methods import Methods
from fedsense.rules.checks import Check
from fedsense.rules.context import RoundContext
from fedsense.rules.integers import to_millionths
from fedsense.rules.verdicts import MeasuredUpdate, Measurement, Reason
from fedsense.wire.layout import BACKBONE, BUFFERS, COUNTERS, WEIGHTS
from fedsense.wire.model import Model
from fedsense.wire.update import MAX_EXPONENT, Section, Update


def screen(methods: Methods, base: Model, contribution: Contribution) -> Update | Reason:
    """The update if it is well formed, or else its fault."""
    update = contribution.update
    if isinstance(update, Reason):
        return update
    if not any(member.rows for member in contribution.members):
        return Reason.NO_ROWS
    if not all(_in_range(methods, base, *section) for section in update.sections.items()):
        return Reason.OUT_OF_RANGE
    return update if update.sections[WEIGHTS].values.any() else Reason.EMPTY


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
    if name == BUFFERS and (changed[methods.variances] < 0).any():
        return False
    lowest = 0 if name == COUNTERS else -(2**31)
    return bool(changed.min() >= lowest and changed.max() < 2**31)


def measure(
    methods: Methods,
    context: RoundContext,
    contributions: Sequence[Contribution],
    faults: dict[str, Reason],
) -> list[MeasuredUpdate]:
    measured = dict(zip(context.names, measurements(methods.checks, context), strict=True))
    return [
        MeasuredUpdate(
            members=tuple(contribution.members),
            measurement=measured.get(contribution.name)
            or Measurement(fault=faults[contribution.name]),
        )
        for contribution in contributions
    ]


def measurements(checks: Sequence[Check], context: RoundContext) -> list[Measurement]:
    if not context.updates:
        return []
    exact: dict[str, list[int]] = {"norm": context.norms}
    approximate: dict[str, list[int]] = {}
    for check in checks:
        for name, figures in check.measure(context).items():
            listed: list[Any] = figures.tolist()
            if figures.dtype.kind == "f":
                approximate[name] = [to_millionths(figure) for figure in listed]
            else:
                exact[name] = listed
    return [
        Measurement(
            exponents={name: section.exponent for name, section in update.sections.items()},
            exact={name: figures[at] for name, figures in exact.items()},
            approximate={name: figures[at] for name, figures in approximate.items()},
        )
        for at, update in enumerate(context.updates)
    ]
