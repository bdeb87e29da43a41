"""Edge and cloud: edges filter and sum for the participants near them, and the platform merges."""

from typing import TYPE_CHECKING, ClassVar

from fedsense.topologies.star import Star

if TYPE_CHECKING:
    from fedsense.round.intake import Intake
    from fedsense.round.methods import Methods
    from fedsense.round.run import Round


class Edges(Star):
    title: ClassVar[str] = "Edges, then the platform"
    summary: ClassVar[str] = (
        "Machines that you run near the participants each send up one sum, which spares the "
        "platform's link. They read their participants' updates, and must keep them for audits."
    )
    unprovable: ClassVar[tuple[str, ...]] = (
        "Whether an edge turned anyone away, and the times that it measured.",
    )

    def intake(self, methods: "Methods") -> "Intake":
        from fedsense.topologies.edges.relayed import Relayed

        return Relayed(methods)

    def round_type(self) -> type["Round"]:
        from fedsense.topologies.edges.round import CloudRound

        return CloudRound
