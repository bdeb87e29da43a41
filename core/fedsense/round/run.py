"""A round from top to bottom. The platform, the auditor and the simulator all run this.

Its eight stages each have a module. The first two deal with the world outside, so the caller runs
them: `select` picks participants when the round opens, and once it has closed `open` decrypts what
they uploaded. The other six follow here.
"""

from collections.abc import Mapping, Sequence

from fedsense.round.aggregate import aggregate
from fedsense.round.judge import judge
from fedsense.round.measure import appraise, measure, remembered
from fedsense.round.methods import Methods
from fedsense.round.pay import pay
from fedsense.round.report import Decision, RoundResult, report
from fedsense.round.state import PublicState, RoundInputs, ServerState
from fedsense.round.validate import validate
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate


def run_round(methods: Methods, state: ServerState, inputs: RoundInputs) -> RoundResult:
    # Measure: floats are allowed, and are written down as integers.
    measured = measure(methods, state, inputs)
    measured = validate(methods, state, measured, inputs.recorded)
    # Judge: verdicts and weights follow from those integers alone. An audit uses the report's.
    updates = measured.updates if inputs.recorded is None else inputs.recorded
    judgement = judge(methods, state.public, updates, inputs.participation)
    worth = appraise(methods, measured, judgement.scales)
    inputs.stopwatch.lap("measure")

    # Aggregate: an exact sum of the accepted updates moves the model.
    model = aggregate(methods, state, measured.contributions, judgement.accepted)
    # Pay: the payout rule shares the reward among their authors.
    decision = pay(methods, judgement, worth, inputs.participation)
    # Report: the outcome to publish, and the state from which the next round starts.
    after = ServerState(model, decision.tallies, remembered(methods, measured, judgement.accepted))
    result = report(decision, state, after, measured.updates, inputs.reference)
    inputs.stopwatch.lap("sum")
    return result


def replay_decision(
    methods: Methods,
    public_state: PublicState,
    updates: Sequence[MeasuredUpdate],
    worth: Mapping[str, int],
    participation: Participation,
) -> Decision:
    """The two stages that anyone can repeat from a report, with no key and no torch."""
    return pay(methods, judge(methods, public_state, updates, participation), worth, participation)
