"""Where an operator's tokens come from."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedsense.errors import BadInputError
from fedsense.wire.amounts import format_amount
from fedsense.wire.signing import Signer
from fedsense_chain.relayer import Relayer
from fedsense_platform.backend import Backend


@contextmanager
def funded(backend: Backend, operator: str, amount: int) -> Iterator[tuple[Relayer, Signer]]:
    """The operator holds `amount` during the block."""
    with backend.signals.lock(f"funds:{operator}"):
        yield mint_up_to(backend, operator, amount), backend.operator_key(operator)


def mint_up_to(backend: Backend, owner: str, amount: int) -> Relayer:
    """Only the development token can be minted. Any other must be there already."""
    relayer = backend.relayer()
    if missing := to_mint(backend, owner, amount):
        relayer.mint(owner, missing)
    return relayer


def to_mint(backend: Backend, owner: str, amount: int) -> int:
    """How much `owner` lacks of `amount`. Raises if that is more than the platform can mint."""
    held = backend.ledger.balance(owner)
    missing = max(amount - held, 0)
    if missing and not backend.deployment().mints:
        raise BadInputError(
            f"this takes {format_amount(amount)} tokens, and {owner} holds {format_amount(held)}: "
            f"send it {format_amount(missing)} of the token {backend.ledger.token} on chain "
            f"{backend.domain.chain_id}"
        )
    return missing
