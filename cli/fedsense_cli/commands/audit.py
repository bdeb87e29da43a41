"""Auditing a task, or a bundle of one."""

from pathlib import Path

import click

from fedsense.errors import BadInputError
from fedsense_cli.options import EXISTING_FILE, NEW_FILE, NUMBER, Invocation, common, device
from fedsense_cli.output import note, progress
from fedsense_cli.record_options import record_options
from fedsense_ops.record_location import RecordLocation


@click.command()
@click.argument("task", metavar="[ID]", type=NUMBER, required=False)
@click.option("--full", is_flag=True, help="Also run the rounds again, with the task's key.")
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
    from fedsense_ops.audits import audit_bundle_file, audit_task
    from fedsense_participant.receipts import read_receipts

    receipts = [kept.receipt for file in receipt_files for kept in read_receipts(file)]
    with reaching_stores(), progress("Audit") as bar:

        def on_round(done: int, total: int) -> None:
            bar.update(done=done, total=total)

        if bundle:
            result = audit_bundle_file(invocation.home, bundle, full, key, head, receipts, on_round)
        else:
            assert task is not None
            result = audit_task(invocation.home, where, task, full, key, export, receipts, on_round)
    if export:
        is_whole = result.head and result.finished
        note(f"The bundle is in {export}." if is_whole else "There is no whole record to export.")
    if html:
        from fedsense_auditor.html_page import render_page

        html.write_text(render_page(result), encoding="utf-8")
    invocation.result(result.model_dump(mode="json"), lambda: describe(result))
    if not result.ok:
        raise click.exceptions.Exit(1)
