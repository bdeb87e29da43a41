"""Audits from a home, which may hold the task's key, and remembers the heads that it has seen."""

from functools import partial
from pathlib import Path

from fedsense.wire.messages import Receipt
from fedsense_auditor import Audit, audit, audit_bundle, export_bundle
from fedsense_auditor.bundles import bundled_spec
from fedsense_auditor.keys import KeyFile
from fedsense_auditor.seen_heads import SeenHeads
from fedsense_auditor.task_audit import OnRound
from fedsense_client import Link
from fedsense_node.edge.originals import WithEdges
from fedsense_ops.record_location import RecordLocation
from fedsense_ops.record_sources import key_from_home, ledger_at, store_at, task_key_at


def audit_task(
    home: Path,
    where: RecordLocation,
    task: int,
    full: bool,
    key_file: Path | None,
    export: Path | None,
    receipts: list[Receipt],
    on_round: OnRound,
) -> Audit:
    is_local = all(Link(url).is_local for url in (where.url, where.rpc, where.ipfs) if url)
    ledger, store = ledger_at(home, where), WithEdges(store_at(home, where), is_local=is_local)
    key = task_key_at(home, ledger, task, key_file) if full or key_file else None
    seen = SeenHeads(home / "audits", ledger.domain, task)
    run = partial(export_bundle, export) if export else audit
    result = run(
        ledger, store, task, key=key, receipts=receipts, seen=seen.heads, on_round=on_round
    )
    seen.extend(result.heads)
    return result


def audit_bundle_file(
    home: Path,
    bundle: Path,
    full: bool,
    key_file: Path | None,
    head: str | None,
    receipts: list[Receipt],
    on_round: OnRound,
) -> Audit:
    key = None
    if key_file:
        key = KeyFile.read(key_file).task_key(None, 0)
    elif full and (spec := bundled_spec(bundle)):
        key = key_from_home(home, spec)
    head = head and head.lower().removeprefix("0x")
    return audit_bundle(bundle, key=key, receipts=receipts, head=head, on_round=on_round)
