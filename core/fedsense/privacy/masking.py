"""Masks that cancel in a group's sum, and can be lifted though members drop out.

This is the double masking of Bonawitz et al. (CCS 2017) in two exchanges. A member has a seed for
each place in its group: a random one for its own, and for each other the one that it shares with
that member. It uploads its masked values with Shamir shares of all these seeds. Told who else
uploaded, it answers with its shares of those seeds whose masks do not cancel among them.

A coordinator that told members different lists could lift more than one sum allows. So each answer
is locked, and opens only together with those of a majority who were told the same list.
"""

import secrets
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from Crypto.Protocol.SecretSharing import Shamir
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from fedsense.errors import BadInputError, NoUpdateError

SMALLEST_GROUP = 5
# Sums stay a bit short of their 32, so that a spoilt one shows as out of range.
_LARGEST_SUM = 2**30 - 1
_SEED_BYTES = _TAG_BYTES = 16
_LOCK_BYTES = _SEED_BYTES + _TAG_BYTES
# Each key encrypts one message.
_NONCE = bytes(12)

Ring = NDArray[np.uint32]


class MaskGroup(NamedTuple):
    """A group in one round. Members are known by their places in `keys`."""

    task: int
    round: int
    keys: Sequence[str]

    @property
    def digest(self) -> bytes:
        listed = ",".join(self.keys)
        return sha256(f"fedsense/1 group {self.task} {self.round} {listed}".encode()).digest()


class Masked(NamedTuple):
    values: Ring
    # An equal part for each place, which only that member can read.
    shares: bytes


def quorum(size: int) -> int:
    """The fewest who are ever unmasked, and the answers that it takes: at least three."""
    return max(size, SMALLEST_GROUP) // 2 + 1


def largest_value(size: int) -> int:
    return _LARGEST_SUM // size


def shares_bytes(size: int) -> int:
    return size * _part_bytes(size)


def part_for(shares: bytes, size: int, place: int) -> bytes:
    return shares[place * _part_bytes(size) : (place + 1) * _part_bytes(size)]


def answer_bytes(size: int, survivors: int) -> int:
    seeds = survivors * (1 + size - survivors)
    return survivors * (_LOCK_BYTES + _SEED_BYTES) + seeds * _SEED_BYTES + _TAG_BYTES


class Masker:
    """One member's side. Its key is never stored, so no restart makes it mask or answer twice."""

    def __init__(self) -> None:
        self._key = X25519PrivateKey.generate()
        self.public_key = self._key.public_key().public_bytes_raw().hex()
        self._latest_round = 0
        self._links: _Links | None = None

    def agree(self, public_key: str) -> bytes:
        try:
            return self._key.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public_key)))
        except ValueError:
            raise BadInputError(f"{public_key} is not a usable X25519 key") from None

    def mask(self, group: MaskGroup, values: NDArray[np.int64]) -> Masked:
        size = len(group.keys)
        if len(set(group.keys)) < max(size, SMALLEST_GROUP):
            raise NoUpdateError(f"a group needs {SMALLEST_GROUP} members, each with its own key")
        if self.public_key not in group.keys or group.round <= self._latest_round:
            raise NoUpdateError("its group was drawn before this agent started, or is a repeat")
        if max(int(values.max()), -int(values.min())) > largest_value(size):
            raise NoUpdateError(
                "the update is too large to be summed under a mask: look for wild readings"
            )
        own = group.keys.index(self.public_key)
        links = _Links(own, group.digest, [self.agree(key) for key in group.keys])
        self._latest_round, self._links = group.round, links

        seeds = [links.key(place, "mask") for place in range(size)]
        seeds[own] = secrets.token_bytes(_SEED_BYTES)
        masked = values.astype(np.uint32)
        for place, seed in enumerate(seeds):
            _apply(masked, seed, add=place >= own)
        split = [_split(seed, quorum(size), size) for seed in seeds]
        parts = (
            _encrypt(links.key(place, f"shares from {own}"), b"".join(of[place] for of in split))
            for place in range(size)
        )
        return Masked(masked, b"".join(parts))

    def answer(self, parts: Mapping[int, bytes]) -> bytes:
        """Given the part that each survivor sent to this member. It answers once for a masking."""
        links, self._links, survivors = self._links, None, sorted(parts)
        if links is None:
            raise NoUpdateError("this agent has masked nothing since it last answered")
        own, size = links.own, len(links.agreed)
        is_sound = own in parts and parts.keys() <= set(range(size))
        if not is_sound or len(parts) < quorum(size):
            raise NoUpdateError(
                f"it was asked to unmask {len(parts)} updates, and never does so for fewer than "
                f"{quorum(size)} of its group, its own among them"
            )
        # Spoilt shares get the sum refused, which raises suspicion. Silence would raise none.
        held = {
            dealer: _decrypt(links.key(dealer, f"shares from {dealer}"), part) or b""
            for dealer, part in parts.items()
        }
        told = b"".join(
            _cut(held[dealer], place, _SEED_BYTES).ljust(_SEED_BYTES, b"\0")
            for dealer, place in _uncancelled(size, survivors)
        )
        # A share of the key is locked for each survivor, whose own answer holds that lock's opener.
        key = secrets.token_bytes(_SEED_BYTES)
        split = _split(key, quorum(size), size)
        locks = [_encrypt(links.key(at, f"{own}>{at} {survivors}"), split[at]) for at in survivors]
        openers = [links.key(at, f"{at}>{own} {survivors}") for at in survivors]
        return b"".join([*locks, *openers, _encrypt(key, told)])


def unmask(
    total: Ring, size: int, survivors: Sequence[int], answers: Mapping[int, bytes]
) -> NDArray[np.int32] | None:
    """The sum of the survivors' values from that of their masked ones, unless no quorum agrees."""
    answering = sorted(answers)[: quorum(size)]
    if len(answering) < quorum(size):
        return None
    told = {place: _unlocked(place, answering, survivors, answers) for place in answering}
    wanted = _uncancelled(size, survivors)
    if any(len(shares) != len(wanted) * _SEED_BYTES for shares in told.values()):
        return None
    total = total.copy()
    for at, (dealer, place) in enumerate(wanted):
        seed = _combine({holder: _cut(shares, at, _SEED_BYTES) for holder, shares in told.items()})
        _apply(total, seed, add=place < dealer)
    return total.view(np.int32)


class _Links(NamedTuple):
    """What a member shares with each place of its group, for one round."""

    own: int
    context: bytes
    agreed: Sequence[bytes]

    def key(self, place: int, purpose: str) -> bytes:
        # Unlike keys can agree on the same secret. Without the places, whoever gave a disguised
        # copy of a member's key and dropped out would have that member's masks lifted.
        info = f"{min(self.own, place)} {max(self.own, place)} {purpose}".encode()
        return HKDF(SHA256(), _SEED_BYTES, salt=self.context, info=info).derive(self.agreed[place])


def _uncancelled(size: int, survivors: Sequence[int]) -> list[tuple[int, int]]:
    """Each survivor's seed for its own place, and for those of the drop-outs."""
    return [
        (dealer, place)
        for dealer in survivors
        for place in range(size)
        if place == dealer or place not in survivors
    ]


def _unlocked(
    place: int, answering: Sequence[int], survivors: Sequence[int], answers: Mapping[int, bytes]
) -> bytes:
    """Empty, unless all of these answered the same list."""
    openers_at = len(survivors) * _LOCK_BYTES
    shares = {}
    for other in answering:
        opener = _cut(answers[other][openers_at:], survivors.index(place), _SEED_BYTES)
        share = _decrypt(opener, _cut(answers[place], survivors.index(other), _LOCK_BYTES))
        if share is None:
            return b""
        shares[other] = share
    told = answers[place][openers_at + len(survivors) * _SEED_BYTES :]
    return _decrypt(_combine(shares), told) or b""


def _apply(values: Ring, seed: bytes, *, add: bool) -> None:
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    # In runs that stay in the cache.
    zeros = memoryview(bytes(1 << 16))
    for start in range(0, len(values), len(zeros) // 4):
        run = values[start : start + len(zeros) // 4]
        mask = np.frombuffer(stream.update(zeros[: run.nbytes]), "<u4")
        (np.add if add else np.subtract)(run, mask, out=run)


def _split(secret: bytes, needed: int, size: int) -> list[bytes]:
    return [share for _, share in Shamir.split(needed, size, secret, False)]


def _combine(shares: Mapping[int, bytes]) -> bytes:
    return Shamir.combine([(place + 1, share) for place, share in shares.items()], False)


def _encrypt(key: bytes, plain: bytes) -> bytes:
    return AESGCM(key).encrypt(_NONCE, plain, None)


def _decrypt(key: bytes, encrypted: bytes) -> bytes | None:
    try:
        return AESGCM(key).decrypt(_NONCE, encrypted, None)
    except (InvalidTag, ValueError):
        return None


def _cut(content: bytes, index: int, length: int) -> bytes:
    return content[index * length : (index + 1) * length]


def _part_bytes(size: int) -> int:
    return size * _SEED_BYTES + _TAG_BYTES
