"""Every build of the ledger that a release has shipped. Chains hold them for good."""

from hashlib import sha256

# The SHA-256 of the deployed code, and that of the code that creates it. Never remove an entry.
RELEASED = {
    # 0.1.0
    "289df9940b06e651a56a58938f0676b0b96af6bd624ccb8288ee64ed014249f5": (
        "1c48ec4ece6b55b51e7783e06be28d4cd639b9124fbbb129abed049abf19c9f8"
    ),
}


def is_released(code: bytes) -> bool:
    return sha256(code).hexdigest() in RELEASED


def is_released_creation(creation: bytes) -> bool:
    """The last word is the constructor's argument, the token."""
    return sha256(creation[:-32]).hexdigest() in RELEASED.values()
