"""Opens the chain, the object store and the task's key that a `RecordLocation` names."""

import os
from pathlib import Path

from fedsense.errors import BadInputError, UnreachableError
from fedsense.wire.encryption import SealingKey
from fedsense_auditor.keys import KeyFile
from fedsense_chain.content import ContentStore, Gateway
from fedsense_chain.ledger import Ledger
from fedsense_ops.record import HomeRecord
from fedsense_ops.record_location import RecordLocation

_API_PATH = "/api/v0"


def ledger_at(home: Path, where: RecordLocation) -> Ledger:
    if where.rpc:
        if where.contract is None:
            raise BadInputError("--rpc needs the ledger's address in --contract")
        return Ledger(where.rpc, where.contract)
    if where.url:
        from fedsense_client import Platform

        platform = Platform(where.url)
        contract = where.contract or platform.info.domain.contract
        return Ledger(platform.rpc_url, contract, session=platform.http.session)
    own = HomeRecord.of(home)
    return Ledger(own.settings.chain_url, where.contract) if where.contract else own.ledger()


def store_at(home: Path, where: RecordLocation) -> ContentStore:
    if where.ipfs:
        token = os.environ.get("FEDSENSE_IPFS_TOKEN")
        if not (token or where.ipfs.rstrip("/").endswith(_API_PATH)):
            return Gateway(where.ipfs)
        from fedsense_chain.ipfs import IpfsStore

        return IpfsStore(where.ipfs, token)
    if where.url:
        from fedsense_client import Platform

        platform = Platform(where.url)
        return Gateway(platform.link.platform, session=platform.http.session)
    if where.rpc:
        raise BadInputError("--rpc needs an IPFS gateway or node in --ipfs")
    return HomeRecord.of(home).store()


def key_from_home(home: Path, spec: str) -> SealingKey:
    try:
        return HomeRecord.of(home).task_key(spec)
    except UnreachableError:
        raise BadInputError(f"{home} holds no task's key: give one with --key") from None


def task_key_at(home: Path, ledger: Ledger, task: int, key_file: Path | None) -> SealingKey:
    if key_file is not None:
        return KeyFile.read(key_file).task_key(ledger, task)
    return key_from_home(home, ledger.publication(task).terms.spec)
