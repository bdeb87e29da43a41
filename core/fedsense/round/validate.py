"""Validate: try parts of the accepted updates on the reference, for a guard to choose from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedsense.round.aggregate import sum_updates
from fedsense.round.judge import shares_of, weigh
from fedsense.round.measure import Measured
from fedsense.round.methods import Methods
from fedsense.round.state import ServerState, copy_state
from fedsense.rules.aggregation import Sum
from fedsense.rules.checks import SUBSET, Guard
from fedsense.rules.integers import to_millionths
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.wire.layout import FRACTION_BITS


def validate(
    methods: Methods,
    state: ServerState,
    measured: Measured,
    recorded: Sequence[MeasuredUpdate] | None,
) -> Measured:
    """Gives each accepted update the figures of the smallest subset that holds it."""
    guard = next((it for it in methods.filter.checks if isinstance(it, Guard)), None)
    if guard is None:
        return measured
    # Ties go by order, and a report lists its updates as they arrived.
    updates = measured.updates if recorded is None else sorted(recorded, key=lambda it: it.name)
    found = methods.filter.judge(updates, copy_state(state.public))
    findings = {name: finding._replace(counts=True) for name, finding in found.items()}
    accepted = {it.name: it for it in weigh(methods, updates, findings) if it.accepted}
    if not accepted:
        return measured

    shares, base = shares_of(methods, [*accepted.values()], findings), state.model.floats
    total: Sum | None = None
    share, noted = 0, {update.name: update for update in measured.updates}
    for at, names in enumerate(guard.subsets([*accepted.values()])):
        part = sum_updates(methods, state, measured.contributions, [accepted[it] for it in names])
        total, share = total + part if total else part, share + sum(shares[it] for it in names)
        change = {
            name: (total.sections[name] / (max(share, 1) << FRACTION_BITS[name])).astype(np.float32)
            for name in base
        }
        found_for = guard.measure_subset(measured.context, measured.context.model_with(change))
        figures = {name: to_millionths(value) for name, value in found_for.items()}
        for name in names:
            measurement = noted[name].measurement.with_figures({SUBSET: at}, figures)
            noted[name] = noted[name].model_copy(update={"measurement": measurement})
    return replace(measured, updates=list(noted.values()))
