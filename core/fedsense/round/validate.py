"""Validate: the reference's loss with parts of the accepted updates, for a guard to choose from."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedsense.round.aggregate import sum_updates
from fedsense.round.judge import shares_of, weigh
from fedsense.round.measure import Measured
from fedsense.round.methods import Methods
from fedsense.round.state import ServerState, copy_state
from fedsense.rules.checks import SUBSET, SUBSET_LOSS, Guard
from fedsense.rules.integers import to_millionths
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.wire.layout import FRACTION_BITS


def validate(
    methods: Methods,
    state: ServerState,
    measured: Measured,
    recorded: Sequence[MeasuredUpdate] | None,
) -> Measured:
    """Gives each accepted update the loss of the smallest subset that holds it."""
    guard = next((it for it in methods.filter.checks if isinstance(it, Guard)), None)
    if guard is None:
        return measured
    updates = measured.updates if recorded is None else recorded
    found = methods.filter.judge(updates, copy_state(state.public))
    findings = {name: finding._replace(counts=True) for name, finding in found.items()}
    accepted = {it.name: it for it in weigh(methods, updates, findings) if it.accepted}
    if not accepted:
        return measured

    shares, base = shares_of(methods, [*accepted.values()], findings), state.model.floats
    total, share, figures = None, 0, {}
    for at, names in enumerate(guard.subsets([*accepted.values()])):
        part = sum_updates(methods, state, measured.contributions, [accepted[it] for it in names])
        total, share = total + part if total else part, share + sum(shares[it] for it in names)
        model = {
            name: values
            + (total.sections[name] / (max(share, 1) << FRACTION_BITS[name])).astype(np.float32)
            for name, values in base.items()
        }
        figures |= dict.fromkeys(names, (at, to_millionths(measured.context.evaluator.loss(model))))

    def noted(update: MeasuredUpdate) -> MeasuredUpdate:
        if update.name not in figures:
            return update
        at, loss = figures[update.name]
        measurement = update.measurement.with_figures({SUBSET: at}, {SUBSET_LOSS: loss})
        return update.model_copy(update={"measurement": measurement})

    return replace(measured, updates=[noted(update) for update in measured.updates])
