"""What the commands that audit and dispute share: where the record is, and how findings read."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fedsense.errors import BadInputError, UnreachableError
from fedsense.wire.encryption import SealingKey
from fedsense_auditor import Audit, audit
from fedsense_auditor.keys import KeyFile
from fedsense_chain.content import ContentStore, Gateway
from fedsense_chain.ledger import Ledger
from fedsense_cli.output import note, progress, table
from fedsense_cli.record_options import Where
from fedsense_ops.record import HomeRecord

if TYPE_CHECKING:
    from fedsense_platform.settings import Settings

_API_PATH = "/api/v0"


def ledger_at(home: Path, where: Where) -> Ledger:
    if where.rpc:
        if where.contract is None:
            raise BadInputError("--rpc needs the ledger's address in --contract")
        return Ledger(where.rpc, where.contract)
    if where.url:
        from fedsense_client import Platform

        platform = Platform(where.url)
        contract = where.contract or platform.info.domain.contract
        return Ledger(platform.rpc_url, contract, session=platform.http.session)
    at_home = HomeRecord.of(home)
    return (
        Ledger(at_home.settings.chain_url, where.contract) if where.contract else at_home.ledger()
    )


def store_at(home: Path, where: Where) -> ContentStore:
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


def audit_at_home(settings: "Settings", task: int) -> Literal["pass", "fail"]:
    """The full audit that ends a run. Findings go to standard error."""
    home = HomeRecord(settings)
    ledger = home.ledger()
    key = home.task_key(ledger.publication(task).terms.spec)
    with progress("Audit") as bar:
        result = audit(
            ledger,
            home.store(),
            task,
            key=key,
            on_round=lambda done, total: bar.update(done=done, total=total),
        )
    for finding in result.findings:
        note(str(finding))
    return "pass" if result.ok else "fail"


def describe(result: Audit) -> str:
    rows = [(each.number, each.outcome, each.title) for each in result.checks]
    kind = "Full" if result.full else "Public"
    subject = f"task {result.task}" if result.task else "the bundle"
    subject += f" ({result.name})" if result.name else ""
    lines = [table(["No.", "Outcome", "Check"], rows), "", "Not checked:"]
    lines += [f"- {line}" for line in result.not_checked]
    if result.findings:
        lines += ["", "Findings:", *(f"- {finding}" for finding in result.findings)]
    if result.domain and result.head:
        place = f"{result.domain.contract} on chain {result.domain.chain_id}"
        lines += ["", f"Contract: {place}", f"Head: {result.head}"]
    verdict = "passed" if result.ok else "FAILED"
    if result.ok and any(each.outcome == "partial" for each in result.checks):
        verdict = "passed, with some checks only partly made"
    return "\n".join([*lines, "", f"{kind} audit of {subject}, {result.rounds} rounds: {verdict}."])
