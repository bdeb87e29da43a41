"""Figures that only the contract may give."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from flask import g

from fedsense.errors import UnreachableError
from fedsense.rules.integers import ONE
from fedsense.rules.reputation import opinion
from fedsense_chain.ledger import Ledger
from fedsense_platform.web.context import backend

Answer = TypeVar("Answer")


def from_chain(read: Callable[[Ledger], Answer]) -> Answer | None:
    """None while the chain is out of reach. The page then says so, and shows the rest."""
    if not g.get("chain_is_down"):
        try:
            return read(backend().ledger)
        except UnreachableError:
            g.chain_is_down = True
    return None


def reputations(operator: str, addresses: Sequence[str]) -> dict[str, float]:
    """An operator's own opinion of each participant, from 0 to 1."""
    held = from_chain(lambda ledger: ledger.evidence([operator], addresses)[operator]) or {}
    return {who: opinion(seen.good, seen.bad).score / ONE for who, seen in held.items()}
