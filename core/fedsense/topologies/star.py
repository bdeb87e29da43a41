"""The default topology: everyone uploads to the platform, which runs the round as it stands."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from fedsense.errors import NotFoundError
from fedsense.round.methods import Methods
from fedsense.round.open import PlainUploads, UploadProtocol
from fedsense.round.report import Decision, RoundResult
from fedsense.round.run import replay_decision, run_round
from fedsense.round.state import PublicState, RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import MeasuredUpdate
from fedsense.spec.published import TaskDefinition
from fedsense.topologies import Notices
from fedsense.wire.model import Model
from fedsense.wire.records import Record

if TYPE_CHECKING:
    from fedsense.learner import Learner


class Star(Record):
    title: ClassVar[str] = "One centre"
    summary: ClassVar[str] = "Everyone sends their update to the platform, which keeps one model."
    notices: ClassVar[Notices] = Notices()
    has_global_model: ClassVar[bool] = True

    def uploads(self, definition: TaskDefinition) -> UploadProtocol:
        return PlainUploads(definition)

    def run_round(self, methods: Methods, state: ServerState, inputs: RoundInputs) -> RoundResult:
        return run_round(methods, state, inputs)

    def replay_decision(
        self,
        methods: Methods,
        public_state: PublicState,
        updates: Sequence[MeasuredUpdate],
        worth: Mapping[str, int],
        participation: Participation,
    ) -> Decision:
        return replay_decision(methods, public_state, updates, worth, participation)

    @property
    def extra_models(self) -> int:
        return 0

    def equip(self, learner: "Learner") -> None:
        pass

    def exported(self, model: Model, group: int | None = None) -> Model:
        if group is not None:
            raise NotFoundError("this task does not fork, so it has no groups")
        return model
