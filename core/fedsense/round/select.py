"""Select: who of those online is asked for an update."""

from collections.abc import Collection

from fedsense.limits import LIMITS
from fedsense.round.methods import Methods
from fedsense.round.state import PublicState
from fedsense.rules.checks import MethodState
from fedsense.rules.integers import ONE
from fedsense.rules.participation import Participation
from fedsense.rules.reputation import Roster, next_link, standings
from fedsense.rules.selection import SelectionContext
from fedsense.spec.seeds import derive

# Where the public state keeps how reliably each participant delivers.
LINKS = "links"


def select_participants(
    methods: Methods, round_number: int, roster: Roster, public_state: PublicState
) -> list[str]:
    context = selection_context(methods, round_number, roster, public_state)
    return sorted(methods.selector.select(context))


def selection_context(
    methods: Methods, round_number: int, roster: Roster, public_state: PublicState
) -> SelectionContext:
    """All that a selector may go by."""
    seed = methods.definition.seed
    random_keys = {
        address: derive(seed, "lots", round_number, address) for address in roster.evidence
    }
    links = public_state.get(LINKS, {})
    settings = methods.settings.model_copy(update={"min_updates": methods.uploads.min_selected})
    held = standings(roster, links)
    return SelectionContext(
        settings, round_number, methods.places, held, random_keys, links, public_state, roster.marks
    )


def record_participation(
    methods: Methods,
    participation: Participation,
    delivered: Collection[str],
    public_state: dict[str, MethodState],
) -> None:
    """Notes who delivered in a round that counts, for later selections."""
    selected, links = participation.selected, public_state.setdefault(LINKS, {})
    links |= {who: next_link(links.get(who, ONE), who in delivered) for who in selected}
    methods.selector.remember(
        methods.settings, methods.places, selected, participation, public_state
    )


def closes_early(methods: Methods) -> bool:
    """Whether some who are selected may find the round full."""
    return methods.selector.has_spares and methods.places < LIMITS.participants
