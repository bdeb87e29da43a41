"""Auditors' keys, and how an operator gives one of them the key of a task."""

import re
from pathlib import Path
from typing import Literal, Self

from coincurve.utils import GROUP_ORDER_INT
from pydantic import Field

from fedsense.errors import BadInputError, ForbiddenError
from fedsense.files import write_private
from fedsense.wire.encryption import SealingKey, seal
from fedsense.wire.records import Address, Digest, Record
from fedsense.wire.signatures import Signer
from fedsense_chain.errors import RpcError
from fedsense_chain.events import AuditorGranted
from fedsense_chain.ledger import Ledger
from fedsense_chain.ledger_state import Block

_LARGEST_KEY_FILE = 4096
# For each node, contract and task: the last block that was read, and the grants up to it.
_GRANTS: dict[tuple[str, str, int], tuple[Block, list[AuditorGranted]]] = {}


class AuditorId(Record):
    """What an auditor tells an operator. It is public, and written `ADDRESS:PUBLIC_KEY`."""

    address: Address
    public_key: Digest

    @classmethod
    def from_text(cls, text: str) -> Self:
        match = re.fullmatch("(0x[0-9a-f]{40}):([0-9a-f]{64})", text.strip().lower())
        if match is None:
            raise BadInputError("an auditor's id is what `fedsense auditor new` printed: 0x…:…")
        return cls(address=match[1], public_key=match[2])

    def __str__(self) -> str:
        return f"{self.address}:{self.public_key}"


class KeyFile(Record):
    """A task's key, or an auditor's, which also signs its challenges."""

    format: Literal["fedsense-key/1"] = "fedsense-key/1"
    sealing: Digest = Field(repr=False)
    signing: Digest | None = Field(None, repr=False)

    @classmethod
    def for_new_auditor(cls) -> Self:
        return cls(
            sealing=SealingKey.generate().secret.hex(), signing=Signer.generate().secret.hex()
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.parse(file.read(_LARGEST_KEY_FILE))
        except OSError as error:
            raise BadInputError(f"{path} cannot be read: {error.strerror}") from None
        except BadInputError:
            raise BadInputError(f"{path} is not a fedsense key file") from None

    def write(self, path: Path) -> None:
        if path.exists():
            raise BadInputError(f"{path} exists, and a key is never written over a file")
        write_private(path, self.to_bytes())

    @property
    def signer(self) -> Signer:
        if self.signing is None:
            raise BadInputError("this takes an auditor's key, and that is a task's")
        return usable_signer(self.signing)

    @property
    def auditor(self) -> AuditorId:
        return AuditorId(address=self.signer.address, public_key=self._sealing_key.public_key)

    def task_key(self, ledger: Ledger | None, task: int) -> SealingKey:
        """An auditor's copy is on the chain, sealed to it."""
        if self.signing is None:
            return self._sealing_key
        if ledger is None:
            raise BadInputError(
                "an auditor's copy of a task's key is on the chain: to audit a bundle in full, "
                "save it first with `fedsense auditor task-key`"
            )
        address = self.signer.address
        if (grant := ledger.grant(task, address)) is None:
            raise ForbiddenError(f"{address} is not a named auditor of task {task}")
        sealed = bytes.fromhex(grant.sealed_key)
        try:
            secret = self._sealing_key.open(sealed, _grant_purpose(task, address))
        except BadInputError:
            secret = b""
        if len(secret) != 32:
            raise ForbiddenError(f"the grant of task {task} holds no key for this auditor")
        return SealingKey(secret)

    @property
    def _sealing_key(self) -> SealingKey:
        return SealingKey(bytes.fromhex(self.sealing))


def usable_signer(secret: str) -> Signer:
    if not 0 < int(secret, 16) < GROUP_ORDER_INT:
        raise BadInputError("that number is not a secp256k1 private key")
    return Signer(bytes.fromhex(secret))


def seal_task_key(key: SealingKey, task: int, auditor: AuditorId) -> bytes:
    try:
        return seal(key.secret, auditor.public_key, _grant_purpose(task, auditor.address))
    except ValueError:
        raise BadInputError("nothing can be sealed to that auditor's public key") from None


def named_auditors(ledger: Ledger, task: int) -> list[AuditorId]:
    """Those who, besides the coordinator, can read each update of a task."""
    place, latest = (ledger.rpc.url, ledger.address, task), ledger.block()
    if latest is None:
        raise RpcError("the chain names no latest block")
    read_to, grants = _GRANTS.get(place, (None, []))
    # A block's hash vouches for all before it, so only those that follow need reading.
    if read_to is None or read_to.number > latest.number or ledger.block(read_to.number) != read_to:
        grants = ledger.events(AuditorGranted, task=task, last_block=latest.number)
    else:
        new = {"first_block": read_to.number + 1, "last_block": latest.number}
        grants = grants + ledger.events(AuditorGranted, task=task, **new)
    _GRANTS[place] = (latest, grants)
    return [AuditorId(address=each.auditor, public_key=each.public_key) for each in grants]


def _grant_purpose(task: int, auditor: str) -> str:
    return f"fedsense/1 grant task={task} auditor={auditor}"


def read_signer(path: Path) -> Signer:
    """An auditor's key file, a home's relayer key, or a key in hexadecimal as wallets export it."""
    with path.open("rb") as file:
        content = file.read(100)
    if len(content) == 32:
        return usable_signer(content.hex())
    digits = re.fullmatch(rb"\s*(?:0x)?([0-9a-fA-F]{64})\s*", content)
    return usable_signer(digits[1].decode()) if digits else KeyFile.read(path).signer
