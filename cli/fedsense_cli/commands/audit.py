"""Auditing a task, or a bundle of one."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError
from fedsense_cli.options import EXISTING_FILE, NEW_FILE, NUMBER, Invocation, common, device
from fedsense_cli.output import note, progress
from fedsense_cli.record_options import RecordLocation, record_options

if TYPE_CHECKING:
    from fedsense.wire.messages import Receipt
    from fedsense_auditor import Audit
    from fedsense_auditor.task_audit import OnRound


@click.command()
@click.argument("task", metavar="[ID]", type=NUMBER, required=False)
@click.option("--full", is_flag=True, help="Also play the rounds again, with the task's key.")
@click.option(
    "--key", type=EXISTING_FILE, help="A named auditor's key, or the task's. Implies --full."
)
@click.option("--export", metavar="ZIP", type=NEW_FILE, help="Keep the record as a bundle.")
@click.option("--bundle", metavar="ZIP", type=EXISTING_FILE, help="Audit a bundle, offline.")
@click.option("--head", metavar="HASH", help="The head that the bundle must have.")
@click.option("--html", type=NEW_FILE, help="Write the result as a web page too.")
@click.option(
    "--receipt",
    "receipt_files",
    type=EXISTING_FILE,
    multiple=True,
    help="A file of a participant's receipts, which must be recorded.",
)
@record_options
@device
@common
def audit(
    invocation: Invocation,
    task: int | None,
    full: bool,
    key: Path | None,
    export: Path | None,
    bundle: Path | None,
    head: str | None,
    html: Path | None,
    receipt_files: tuple[Path, ...],
    where: RecordLocation,
) -> None:
    """Verify a task from the chain and IPFS alone, or from a bundle."""
    if (task is None) == (bundle is None):
        raise BadInputError("give either a task's ID or --bundle")
    if bundle and (export or any(where)):
        raise BadInputError("--bundle reads nothing else, and writes no other bundle")
    if head and not bundle:
        raise BadInputError("--head goes with --bundle")
    if html and not html.parent.is_dir():
        raise BadInputError(f"there is no folder {html.parent} to write {html.name} in")
    from fedsense_auditor.results import reaching_stores
    from fedsense_cli.audits import describe
    from fedsense_participant.receipts import read_receipts

    receipts = [kept.receipt for file in receipt_files for kept in read_receipts(file)]
    with reaching_stores(), progress("Audit") as bar:

        def on_round(done: int, total: int) -> None:
            bar.update(done=done, total=total)

        if bundle:
            result = _of_bundle(invocation.home, bundle, full, key, head, receipts, on_round)
        else:
            assert task is not None
            result = _of_task(invocation.home, where, task, full, key, export, receipts, on_round)
    if export:
        is_whole = result.head and result.finished
        note(f"The bundle is in {export}." if is_whole else "There is no whole record to export.")
    if html:
        from fedsense_auditor.html_page import render_page

        html.write_text(render_page(result), encoding="utf-8")
    invocation.result(result.model_dump(mode="json"), lambda: describe(result))
    if not result.ok:
        raise click.exceptions.Exit(1)


def _of_task(
    home: Path,
    where: RecordLocation,
    task: int,
    full: bool,
    key_file: Path | None,
    export: Path | None,
    receipts: list["Receipt"],
    on_round: "OnRound",
) -> "Audit":
    from functools import partial

    import fedsense_auditor
    from fedsense_auditor.seen_heads import SeenHeads
    from fedsense_cli.record_sources import ledger_at, store_at, task_key_at
    from fedsense_client import Link
    from fedsense_node.edge.originals import WithEdges

    is_local = all(Link(url).is_local for url in (where.url, where.rpc, where.ipfs) if url)
    ledger, store = ledger_at(home, where), WithEdges(store_at(home, where), is_local=is_local)
    key = task_key_at(home, ledger, task, key_file) if full or key_file else None
    seen = SeenHeads(home / "audits", ledger.domain, task)
    run = partial(fedsense_auditor.export_bundle, export) if export else fedsense_auditor.audit
    result = run(
        ledger, store, task, key=key, receipts=receipts, seen=seen.heads, on_round=on_round
    )
    seen.extend(result.heads)
    return result


def _of_bundle(
    home: Path,
    bundle: Path,
    full: bool,
    key_file: Path | None,
    head: str | None,
    receipts: list["Receipt"],
    on_round: "OnRound",
) -> "Audit":
    from fedsense_auditor import audit_bundle
    from fedsense_auditor.bundles import bundled_spec
    from fedsense_auditor.keys import KeyFile
    from fedsense_cli.record_sources import key_from_home

    key = None
    if key_file:
        key = KeyFile.read(key_file).task_key(None, 0)
    elif full and (spec := bundled_spec(bundle)):
        key = key_from_home(home, spec)
    head = head and head.lower().removeprefix("0x")
    return audit_bundle(bundle, key=key, receipts=receipts, head=head, on_round=on_round)
