"""Encryption to a task's key, by HPKE (RFC 9180) with X25519, HKDF-SHA256 and AES-256-GCM."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from fedsense.errors import BadInputError

# The encapsulated key and the authentication tag.
SEAL_BYTES = 48

# What a sealed object is for is bound into it, so it opens for nothing else.
REFERENCE_PURPOSE = "fedsense/1 reference"
PRIVATE_STATE_PURPOSE = "fedsense/1 histories"

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


def update_purpose(task: int, round_number: int, author: str) -> str:
    """Binding the author makes a copy of somebody else's sealed update worthless."""
    return f"fedsense/1 update task={task} round={round_number} author={author}"


def seal(plain: bytes, public_key: str, purpose: str) -> bytes:
    recipient = X25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
    return _SUITE.encrypt(plain, recipient, info=purpose.encode())


@dataclass(frozen=True)
class SealingKey:
    """The private half of a key that things are sealed to."""

    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(X25519PrivateKey.generate().private_bytes_raw())

    @property
    def public_key(self) -> str:
        return _private_key(self.secret).public_key().public_bytes_raw().hex()

    def open(self, sealed: bytes, purpose: str) -> bytes:
        try:
            return _SUITE.decrypt(sealed, _private_key(self.secret), info=purpose.encode())
        except (InvalidTag, ValueError):
            raise BadInputError("it was not sealed to this key for this purpose") from None


@lru_cache
def _private_key(secret: bytes) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(secret)
