"""Declarations, on their way from a participant's bid into a round's roster."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from fedsense.errors import BadInputError, NoUpdateError
from fedsense.round.methods import Methods
from fedsense.round.select import selection_context
from fedsense.rules.checks import MethodState
from fedsense.rules.payout.rule import Tokens, units
from fedsense.rules.reputation import Roster
from fedsense.rules.selection import Location
from fedsense.spec.seeds import derive
from fedsense.wire.amounts import format_amount
from fedsense.wire.declarations import (
    LOCATION_BYTES,
    MOST_ITEMS,
    Declaration,
    Serial,
    SignedDeclaration,
    Watts,
)
from fedsense.wire.encryption import SealingKey, seal
from fedsense.wire.messages import Domain
from fedsense.wire.records import Record
from fedsense.wire.signatures import Signer, sign_declaration

_CELL_BYTES = 8


class Bid(Record):
    """A participant's terms. Only those that a task's rules ask for leave its machine."""

    # It passes a round that assures it of less. This is never sent.
    least_reward: Tokens = 0.0
    cost: Tokens | None = None
    watts: Watts | None = None
    item: Annotated[int, Field(ge=1, le=MOST_ITEMS)] | None = None
    # An H3 cell, at the task's resolution.
    cell: Annotated[str, Field(pattern=r"^8[0-9a-f]{14}$")] | None = None
    serial: Serial = 0

    def accepts(self, assured: Sequence[int]) -> bool:
        """`assured` is a round's least pay: one amount, or one for each item of a menu."""
        return self._own(assured) >= units(self.least_reward)

    def insist_on(self, assured: Sequence[int]) -> None:
        if not self.accepts(assured):
            raise NoUpdateError(
                f"it assures {format_amount(self._own(assured))} tokens, and your least reward "
                f"is {format_amount(units(self.least_reward))}"
            )

    def _own(self, assured: Sequence[int]) -> int:
        return assured[min(self.item or 1, len(assured)) - 1] if assured else 0


NO_BID = Bid()


def declare(
    methods: Methods, bid: Bid, signer: Signer, domain: Domain, task: int, task_key: str
) -> SignedDeclaration | None:
    if not methods.asks:
        return None
    cost = None if bid.cost is None else units(bid.cost)
    said: dict[str, int | str | None] = {"cost": cost, "watts": bid.watts, "item": bid.item}
    if "location" in methods.asks:
        # Sealed even if there is no cell, so that nobody can tell who gave one.
        cell = int(bid.cell or "0", 16).to_bytes(_CELL_BYTES)
        salt = derive(signer.secret.hex(), "location", methods.definition.seed)
        plain = (cell + salt)[:LOCATION_BYTES]
        said["location"] = seal(plain, task_key, _purpose(task, signer.address)).hex()
    asked = {field: said[field] for field in methods.asks}
    declaration = Declaration.parse(asked | {"serial": bid.serial})
    signature = sign_declaration(signer, domain, task=task, digest=declaration.digest)
    return SignedDeclaration(declaration=declaration, signature=signature)


def open_locations(
    declarations: Mapping[str, SignedDeclaration], task: int, key: SealingKey
) -> dict[str, Location]:
    """One that does not open counts as none."""
    locations = {}
    for who, signed in declarations.items():
        if sealed := signed.declaration.location:
            with suppress(BadInputError):
                plain = key.open(bytes.fromhex(sealed), _purpose(task, who))
                locations[who] = Location(int.from_bytes(plain[:_CELL_BYTES]), plain[_CELL_BYTES:])
    return locations


def with_declarations(
    methods: Methods,
    roster: Roster,
    declarations: Mapping[str, SignedDeclaration],
    public_state: Mapping[str, MethodState],
    *,
    task: int,
    number: int,
    key: SealingKey,
) -> Roster:
    """The roster of those who declared, with what they said and the selector's marks."""
    own = {who: declarations[who] for who in roster.evidence if who in declarations}
    evidence = {who: held for who, held in roster.evidence.items() if who in own}
    roster, marks = roster.model_copy(update={"evidence": evidence}), {}
    if locations := open_locations(own, task, key):
        marks = methods.selector.mark(
            selection_context(methods, number, roster, public_state), locations
        )
    return roster.model_copy(update={"declarations": own, "marks": marks})


def _purpose(task: int, author: str) -> str:
    return f"fedsense/1 location task={task} author={author}"
