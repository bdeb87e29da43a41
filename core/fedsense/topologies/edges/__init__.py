"""Edge and cloud: edges filter and sum for the participants near them, and the platform merges."""

from typing import TYPE_CHECKING, ClassVar

from fedsense.topologies.star import Star

if TYPE_CHECKING:
    from fedsense.round.intake import Intake
    from fedsense.round.playing import Round
    from fedsense.round.rulebook import Rulebook


class Edges(Star):
    title: ClassVar[str] = "Edges, then the platform"
    summary: ClassVar[str] = (
        "Machines that you run near the participants each send up one sum, which spares the "
        "platform's link. They read their participants' updates, and must keep them for audits."
    )
    unprovable: ClassVar[tuple[str, ...]] = (
        "Whether an edge turned anyone away, and the times that it measured.",
    )

    def intake(self, rulebook: "Rulebook") -> "Intake":
        from fedsense.topologies.edges.relayed import Relayed

        return Relayed(rulebook)

    def round_type(self) -> type["Round"]:
        from fedsense.topologies.edges.playing import CloudRound

        return CloudRound
