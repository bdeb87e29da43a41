"""The coalitions topology. Its round judges and pays, and the model on the chain never changes."""

from collections.abc import Iterator
from typing import ClassVar

from fedsense.errors import BadInputError, NotFoundError
from fedsense.round.judge import judge
from fedsense.round.methods import Methods
from fedsense.round.open import UploadProtocol
from fedsense.round.pay import pay
from fedsense.round.report import RoundResult, report
from fedsense.round.state import RoundInputs, ServerState
from fedsense.spec.needs import Need, Needs
from fedsense.spec.published import TaskDefinition
from fedsense.topologies import Notices, topology_of
from fedsense.topologies.coalitions.options import CoalitionOptions
from fedsense.topologies.coalitions.uploads import AnchorUploads
from fedsense.topologies.star import Star
from fedsense.wire.model import Model


class Coalitions(CoalitionOptions, Star):
    title: ClassVar[str] = "No centre: coalitions of microgrids"
    summary: ClassVar[str] = (
        "Microgrids that gain by trading train with each other, also while the platform is down. "
        "The target must be load less generation, in kW. You get no model."
    )
    notices: ClassVar[Notices] = Notices(
        command="peer",
        pay=(
            "The first round forms the coalitions. After it, you are paid only when neighbours "
            "vouch for your model. If no coalition gains by having you, you stand alone and earn "
            "no more.",
        ),
        leaves=(
            "Once: where you are on the operator's map, your peer's network address, and your "
            "typical day, which is your mean load less generation in each hour and how much it "
            "varies.",
            "Each round, your model goes to your neighbours, encrypted to each. The platform gets "
            "its hash, your verdicts on theirs, and the number of windows you trained on.",
            "Single readings, file names and column names never leave.",
        ),
        readers=(
            "Your neighbours can open your model, which may reveal something of the readings "
            "behind it. The platform, its operator and its auditors cannot.",
            "Anyone can see, for good, your place, network address and typical day, which may show "
            "when you are out. So too your coalition, verdicts, reputation and pay.",
        ),
        unprovable=(
            "The peers' models, which never reach the platform: only their signed hashes do.",
            "Whether a profile is true, and whether neighbours really screened each other or "
            "agreed to vouch.",
        ),
    )
    has_global_model: ClassVar[bool] = False
    # Peers publish a profile of their readings, and send each other whole models.
    needs: ClassVar[Needs] = frozenset({Need.DATA_WITHOUT_NOISE, Need.UNCOMPRESSED})
    rules_out: ClassVar[Needs] = frozenset(
        {Need.ONE_MODEL, Need.UPDATES_AT_COORDINATOR, Need.SEALED_UPDATES}
    )

    def objections(self, methods: Methods) -> Iterator[str]:
        settings = methods.settings
        # By name, since a kind's class loads torch, which a public audit does without.
        if settings.kind != "forecast":
            yield "goes by load and generation, so it needs a forecast"
        if (unit := settings.data.units.get(settings.data.target or "", "kW")).lower() != "kw":
            yield f"prices data.target as load less generation in kW, and it is in {unit}"
        if settings.open:
            yield "has peers connect to each other, so it needs open = false"
        if settings.rounds < 2:
            yield "forms its coalitions in the first round, so it needs rounds of 2 or more"
        if methods.places < settings.min_participants:
            yield "has everyone take part, so selection needs more places"

    def uploads(self, definition: TaskDefinition) -> UploadProtocol:
        return AnchorUploads(definition, self)

    def run_round(self, methods: Methods, state: ServerState, inputs: RoundInputs) -> RoundResult:
        measured = AnchorUploads(methods.definition, self).measure(
            state.public, inputs.contributions
        )
        updates = measured if inputs.recorded is None else inputs.recorded
        judgement = judge(methods, state.public, updates, inputs.participation)
        inputs.stopwatch.lap("measure")
        decision = pay(methods, judgement, dict.fromkeys(judgement.scales, 0), inputs.participation)
        after = ServerState(state.model, decision.tallies)
        result = report(decision, state, after, measured, reference=None)
        inputs.stopwatch.lap("sum")
        return result

    def exported(self, model: Model, group: int | None = None) -> Model:
        raise NotFoundError(
            "in coalitions each peer keeps its own model, which `fedsense peer --export` writes"
        )


def coalitions_of(definition: TaskDefinition) -> Coalitions:
    if not isinstance(topology := topology_of(definition), Coalitions):
        raise BadInputError("this task has a centre, so take part with `fedsense join`")
    return topology
