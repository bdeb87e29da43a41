"""Operators' and tasks' keys, which must outlast the database.

Each follows from the relayer's key, so a backup holds even those that are made after it.
The home's keys folder has copies, and says which ledger they are for.
"""

from pathlib import Path
from typing import Literal

from sqlalchemy import select

from fedsense.files import read_or_create, write_private
from fedsense.spec.published import Spec
from fedsense.wire.encryption import SealingKey
from fedsense.wire.records import Address, Record
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import child_secret
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Deployment, Operator, Publication

_MOST_TASKS_OF_AN_OPERATOR = 100_000


class KnownLedger(Record):
    format: Literal[1] = 1
    chain_id: int
    contract: Address
    mints: bool


class Keyring:
    def __init__(self, home: Path) -> None:
        self._folder = home / "keys"

    def save(self, db: Database) -> None:
        """Copies every key of the database that has no copy yet."""
        with db.reading() as session:
            for name, secret in session.execute(select(Operator.name, Operator.secret)):
                self._keep(f"operator-{name}", secret)
            for secret in session.scalars(select(Publication.task_key)):
                self._keep(f"task-{SealingKey(secret).public_key}", secret)
            held = session.scalars(select(Deployment)).one()
        known = KnownLedger(chain_id=held.chain_id, contract=held.contract, mints=held.mints)
        if known != self.ledger():
            write_private(self._folder / "ledger.json", known.to_bytes())

    def ledger(self) -> KnownLedger | None:
        path = self._folder / "ledger.json"
        return KnownLedger.parse(path.read_bytes(), str(path)) if path.exists() else None

    def operators(self) -> dict[str, bytes]:
        """Each one's secret, by name."""
        files = sorted(self._folder.glob("operator-*"))
        return {file.name.removeprefix("operator-"): _secret_in(file) for file in files}

    def task_key(self, seed: bytes, operator: str, spec: Spec) -> SealingKey | None:
        """That of a published spec, from its copy or else derived again."""
        if (path := self._folder / f"task-{spec.task_key}").exists():
            return SealingKey(_secret_in(path))
        tried = (
            new_task_key(seed, operator, spec.initial_model, spec.seed, serial)
            for serial in range(_MOST_TASKS_OF_AN_OPERATOR)
        )
        return next((key for key in tried if key.public_key == spec.task_key), None)

    def _keep(self, name: str, secret: bytes) -> None:
        read_or_create(self._folder / name, f"{secret.hex()}\n".encode)


def key_seed(backend: Backend) -> bytes:
    domain = backend.domain
    return child_secret(backend.coordinator.secret, f"keys {domain.chain_id} {domain.contract}")


def new_task_key(seed: bytes, operator: str, model: str, task_seed: int, serial: int) -> SealingKey:
    """`serial` counts the operator's publications, so that no two have one key."""
    return SealingKey(child_secret(seed, f"task {operator} {model} {task_seed} {serial}"))


def _secret_in(path: Path) -> bytes:
    return bytes.fromhex(path.read_text())
