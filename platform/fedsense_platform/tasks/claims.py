"""Relaying a participant's claim, so that they need no gas."""

from fedsense.errors import BadInputError
from fedsense.wire.signatures import Claim, claim_is_signed
from fedsense_platform.backend import Backend

_MOST_OPERATORS = 100


def relay_claim(backend: Backend, claim: Claim) -> int:
    """The amount paid out."""
    if len(claim.operators) > _MOST_OPERATORS:
        raise BadInputError(f"one claim names at most {_MOST_OPERATORS} operators")
    if not claim_is_signed(backend.domain, claim):
        raise BadInputError("the claim's signature is not its earner's")
    return backend.relayer().claim(claim)
