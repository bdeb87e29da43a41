"""Where an operator's tokens come from."""

from collections.abc import Iterator
from contextlib import contextmanager

from fedsense.wire.signing import Signer
from fedsense_chain.relayer import Relayer
from fedsense_platform.backend import Backend


@contextmanager
def funded(backend: Backend, operator: str, amount: int) -> Iterator[tuple[Relayer, Signer]]:
    """The operator holds `amount` during the block. The development token is minted as needed."""
    with backend.signals.lock(f"funds:{operator}"):
        yield mint_up_to(backend, operator, amount), backend.operator_key(operator)


def mint_up_to(backend: Backend, owner: str, amount: int) -> Relayer:
    relayer = backend.relayer()
    if (missing := amount - backend.ledger.balance(owner)) > 0:
        relayer.mint(owner, missing)
    return relayer
