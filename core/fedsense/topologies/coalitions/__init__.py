"""No centre: microgrids form coalitions, and train with their neighbours."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar

from pydantic import Field

from fedsense.errors import BadInputError, NotFoundError
from fedsense.spec.durations import Seconds
from fedsense.topologies.coalitions.anchors import MOST_REACH
from fedsense.topologies.coalitions.formation import Formation, ring
from fedsense.topologies.coalitions.grid import Grid, Profile
from fedsense.topologies.plainness import expect_plain_methods
from fedsense.topologies.star import Star
from fedsense.wire.model import Model

if TYPE_CHECKING:
    from fedsense.round.intake import Intake, Reader, Uploads
    from fedsense.round.methods import Methods
    from fedsense.round.run import Round
    from fedsense.rules.checks import Check, Tally
    from fedsense.rules.verdicts import MeasuredUpdate


class Coalitions(Grid, Star):
    title: ClassVar[str] = "No centre: coalitions of microgrids"
    summary: ClassVar[str] = (
        "Microgrids that gain by trading train with each other, also while the platform is down. "
        "The target must be load less generation, in kW. You get no model."
    )
    command: ClassVar[str] = "peer"
    seals_uploads: ClassVar[bool] = False
    pay_terms: ClassVar[tuple[str, ...]] = (
        "The first round forms the coalitions. After it, you are paid only when neighbours vouch "
        "for your model. If no coalition gains by having you, you stand alone and earn no more.",
    )
    unprovable: ClassVar[tuple[str, ...]] = (
        "The peers' models, which never reach the platform: only their signed hashes do.",
        "Whether a profile is true, and whether neighbours really screened each other or agreed "
        "to vouch.",
    )

    # Trying every split of a coalition takes time that triples with each member.
    most_members: int = Field(8, ge=2, le=10, title="Most members of a coalition")
    # Links on either side, in the ring that a coalition's members form.
    reach: int = Field(2, ge=1, le=MOST_REACH)
    # How long a peer waits for a neighbour that has stopped answering. At most half the deadline.
    patience: Annotated[Seconds, Field(gt=0)] = 20

    def vet(self, methods: "Methods") -> None:
        settings = methods.settings
        if settings.kind != "forecast":
            raise BadInputError("coalitions form from load and generation, so need a forecast")
        if (unit := settings.data.units.get(settings.data.target or "", "kW")).lower() != "kw":
            raise BadInputError(
                f"coalitions price data.target as load less generation in kW, and it is in {unit}"
            )
        if settings.open:
            raise BadInputError("peers connect to each other, so coalitions need open = false")
        if settings.rounds < 2:
            raise BadInputError("coalitions form in the first round, so need rounds of 2 or more")
        expect_plain_methods(settings, "has no centre to gather updates")
        if settings.codec.name != "int16":
            raise BadInputError("peers send each other whole models, so coalitions take no codec")
        if methods.places < settings.min_participants:
            raise BadInputError("in coalitions all take part, so selection needs more places")

    def form(self, profiles: Mapping[str, Profile]) -> list[list[str]]:
        """Each coalition, in the order of its ring."""
        stable = Formation(self, profiles, self.most_members).stable()
        return [ring(profiles, members) for members in stable]

    def disclosures(self, leaves: list[str], readers: list[str]) -> tuple[list[str], list[str]]:
        return [
            "Once: where you are on the operator's map, your peer's network address, and your "
            "typical day, which is your mean load less generation in each hour and how much it "
            "varies.",
            "Each round, your model goes to your neighbours, encrypted to each. The platform gets "
            "its hash, your verdicts on theirs, and the number of windows you trained on.",
            "Single readings, file names and column names never leave.",
        ], [
            "Your neighbours can open your model, which may reveal something of the readings "
            "behind it. The platform, its operator and its auditors cannot.",
            "Anyone can see, for good, your place, network address and typical day, which may show "
            "when you are out. So too your coalition, verdicts, reputation and pay.",
        ]

    def released(self, model: Model, group: int | None = None) -> Model:
        raise NotFoundError(
            "in coalitions each peer keeps its own model, which `fedsense peer --export` writes"
        )

    def checks(self, of_the_defence: Sequence["Check"]) -> Sequence["Check"]:
        """The defence runs at the peers."""
        from fedsense.topologies.coalitions.witnesses import Witnesses

        return [Witnesses(self)]

    def intake(self, methods: "Methods") -> "Intake":
        from fedsense.topologies.coalitions.witnesses import Anchors

        return Anchors(methods)

    def public_cases(
        self,
        methods: "Methods",
        uploads: "Uploads",
        read: "Reader",
        tallies: Mapping[str, "Tally"],
    ) -> Sequence["MeasuredUpdate"]:
        from fedsense.topologies.coalitions.witnesses import Anchors, measure_anchors

        return measure_anchors(methods, tallies, Anchors(methods).open(uploads, read, None))

    def round_type(self) -> type["Round"]:
        from fedsense.topologies.coalitions.round import AnchoredRound

        return AnchoredRound


def coalitions_of(methods: "Methods") -> Coalitions:
    if not isinstance(methods.topology, Coalitions):
        raise BadInputError("this task has a centre, so take part with `fedsense join`")
    return methods.topology
