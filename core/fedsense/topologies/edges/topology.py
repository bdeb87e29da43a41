"""The platform's part of a round with edges: it merges what they measured and summed."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import ClassVar

from fedsense.round.methods import Methods
from fedsense.round.open import UploadProtocol
from fedsense.round.pay import pay
from fedsense.round.report import Decision, RoundResult, report
from fedsense.round.state import PublicState, RoundInputs, ServerState
from fedsense.rules.aggregation import Sum, step
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.needs import Need, Needs
from fedsense.spec.published import TaskDefinition
from fedsense.topologies import Notices
from fedsense.topologies.edges.judge import factors, judge_edges, numbered, worth_of
from fedsense.topologies.edges.uploads import EdgeSum, EdgeUploads
from fedsense.topologies.star import Star


class Edges(Star):
    title: ClassVar[str] = "Edges, then the platform"
    summary: ClassVar[str] = (
        "Machines that you run near the participants each send up one sum, which spares the "
        "platform's link. They read their participants' updates, and must keep them for audits."
    )
    notices: ClassVar[Notices] = Notices(
        unprovable=("Whether an edge turned anyone away, and the times that it measured.",)
    )
    # An edge filters its own participants, and then sends one sum for all of them at once.
    needs: ClassVar[Needs] = frozenset({Need.SINGLE_UPDATES, Need.WEIGHTED_MEAN})
    rules_out: ClassVar[Needs] = frozenset({Need.UPDATES_AT_COORDINATOR, Need.EARLY_CLOSE})

    def uploads(self, definition: TaskDefinition) -> UploadProtocol:
        return EdgeUploads(definition)

    def run_round(self, methods: Methods, state: ServerState, inputs: RoundInputs) -> RoundResult:
        sums = [each for each in inputs.contributions if isinstance(each, EdgeSum)]
        sums.sort(key=lambda each: each.name)
        signed = [each.verdicts for each in sums]
        measured = numbered(signed)
        updates = measured if inputs.recorded is None else inputs.recorded
        judgement = judge_edges(methods, state.public, updates, inputs.participation)
        inputs.stopwatch.lap("measure")

        parts = [
            Sum({name: part * factor for name, part in sums[edge].total.sections.items()})
            for edge, factor in factors(judgement.accepted).items()
        ]
        model = step(state.model, reduce(Sum.__add__, parts)) if parts else state.model
        decision = pay(methods, judgement, worth_of(signed), inputs.participation)
        after = ServerState(model, decision.tallies, state.private)
        result = report(decision, state, after, measured, inputs.reference)
        inputs.stopwatch.lap("sum")
        return result

    def replay_decision(
        self,
        methods: Methods,
        public_state: PublicState,
        updates: Sequence[MeasuredUpdate],
        worth: Mapping[str, int],
        participation: Participation,
    ) -> Decision:
        judgement = judge_edges(methods, public_state, updates, participation)
        return pay(methods, judgement, worth, participation)
