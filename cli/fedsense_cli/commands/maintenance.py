"""`backup`, `restore`, `reindex`, `prune`, `withdraw` and `doctor`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError, FedsenseError
from fedsense.wire.amounts import format_amount
from fedsense_cli.options import EXISTING_FILE, Invocation, common
from fedsense_cli.output import at_a_terminal, note, progress, table
from fedsense_cli.record_options import checked_address

if TYPE_CHECKING:
    from fedsense_ops.backup.backups import Manifest

_passphrase_file = click.option(
    "--passphrase-file",
    type=EXISTING_FILE,
    help="A file that holds the passphrase. [default: $FEDSENSE_BACKUP_PASSPHRASE]",
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
@_passphrase_file
@click.option("--ask-passphrase", is_flag=True, help="Type the passphrase.")
@common
def backup(
    invocation: Invocation, file: Path, passphrase_file: Path | None, ask_passphrase: bool
) -> None:
    """Write the home's platform, edge and participant to a new, encrypted file.

    They may be running. Unless you give a passphrase, the home generates one, and keeps it in
    keys/backup-passphrase. No backup opens without it, so keep a copy off this machine.
    """
    from fedsense_ops.backup import backups, passphrases

    backups.check_backup(home := invocation.home, file)
    chosen = _ask_passphrase(repeat=True) if ask_passphrase else passphrases.given(passphrase_file)
    with backups.platform_to_back_up(home) as settings:
        made = backups.back_up(home, file, settings, chosen, progress)
    kept_in = str(home / passphrases.IN_THE_HOME) if chosen is None else None
    invocation.result(
        {"file": str(file), "passphrase_file": kept_in, **made.model_dump()},
        "\n".join([f"Wrote {file}, encrypted, with:", *_contents(made)]),
    )
    if kept_in:
        # On standard error, so that it reaches the owner of a job that discards its output.
        note(
            f"The backup opens only with the passphrase in {kept_in}. Copy that off this machine, "
            "such as to a password manager, and not beside the backup. If this machine is lost "
            "and you have no copy, nobody can open the backup."
        )
    if made.missing:
        raise FedsenseError(
            f"the backup lacks {len(made.missing):,} objects that IPFS has lost, such as "
            f"{made.missing[0]}"
        )


@click.command()
@click.argument("file", type=EXISTING_FILE)
@_passphrase_file
@common
def restore(invocation: Invocation, file: Path, passphrase_file: Path | None) -> None:
    """Unpack a backup into a new, empty home.

    A passphrase that was generated on this machine is found. Any other is asked for, unless given.
    """
    from fedsense_ops.backup import backups, passphrases

    prompt = _ask_passphrase if at_a_terminal() else None
    made = backups.restore(file, invocation.home, passphrases.given(passphrase_file), prompt)
    lines = [
        f"Unpacked the backup of {made.made_at} into {invocation.home}:",
        *_contents(made),
        "Stop all of the old home for good, then start this one.",
    ]
    if made.contract:
        lines.append(
            "Its first start loads the objects, and the database: into SQLite, unless its "
            "settings name an empty PostgreSQL database."
        )
    if made.contract and made.chain_block is None:
        lines.append(
            "Each running task then waits until its members have said which receipts they hold: "
            "see docs/recovery.md."
        )
    invocation.result({"home": str(invocation.home), **made.model_dump()}, "\n".join(lines))


@click.command()
@common
def reindex(invocation: Invocation) -> None:
    """Rebuild the database's tasks, rounds and verdicts from the chain and IPFS."""
    from fedsense_ops.home import with_stores
    from fedsense_platform.backend import Backend
    from fedsense_platform.recovery.reindex import rebuild

    with with_stores(invocation.home) as settings:
        rebuilt = rebuild(Backend(settings))
    summary = f"Indexed {rebuilt.rounds:,} rounds of {rebuilt.tasks:,} tasks."
    invocation.result(asdict(rebuilt), "\n".join([summary, *rebuilt.problems]))
    if rebuilt.problems:
        raise click.exceptions.Exit(1)


@click.command()
@click.option("--keep", metavar="TIME", help="Such as 90d. [default: the keep_updates setting]")
@click.option("--yes", is_flag=True, help="Drop them. Without this, they are only listed.")
@common
def prune(invocation: Invocation, keep: str | None, yes: bool) -> None:
    """Drop old updates from IPFS, but none that a dispute could still need."""
    from pydantic import TypeAdapter, ValidationError

    from fedsense.spec.durations import Seconds
    from fedsense_ops.home import platform_settings, with_stores
    from fedsense_platform import retention
    from fedsense_platform.backend import Backend

    try:
        seconds = TypeAdapter(Seconds).validate_python(
            keep or platform_settings(invocation.home).keep_updates
        )
    except ValidationError:
        raise BadInputError("say how long to keep updates, such as --keep 90d") from None
    with with_stores(invocation.home) as settings:
        old = retention.expired(backend := Backend(settings), seconds)
        if yes:
            retention.drop(backend, old)
    size = sum(old.updates.values())
    verb = "Dropped" if yes else "With --yes, this drops"
    lines = [f"{verb} {len(old.updates):,} updates ({size:,} bytes)."]
    if old.rounds:
        rows = [(task, len(numbers), numbers[-1]) for task, numbers in old.rounds.items()]
        lines += [table(["Task", "Rounds", "Up to round"], rows), retention.WHAT_IS_LOST]
    answer = {"dropped": yes, "updates": len(old.updates), "bytes": size, "rounds": old.rounds}
    invocation.result(answer | {"lost": retention.WHAT_IS_LOST}, "\n".join(lines))


@click.command()
@click.argument("operator")
@click.argument("address", callback=checked_address)
@common
def withdraw(invocation: Invocation, operator: str, address: str) -> None:
    """Send all of an operator's free tokens, such as refunds, to an address."""
    from fedsense_ops.home import with_stores
    from fedsense_platform.backend import Backend
    from fedsense_platform.db.accounts import existing_operator
    from fedsense_platform.tasks import funds

    with with_stores(invocation.home) as settings:
        backend = Backend(settings)
        amount = funds.withdraw(backend, existing_operator(backend.db, operator).address, address)
    invocation.result({"amount": amount}, f"Sent {format_amount(amount)} tokens to {address}.")


@click.command()
@common
def doctor(invocation: Invocation) -> None:
    """Say what is wrong with the home's platform, and how to mend it."""
    from fedsense_ops.doctor import examine
    from fedsense_ops.home import platform_settings

    results = examine(platform_settings(invocation.home))
    problems = [
        {"check": result.check, **problem._asdict()}
        for result in results
        for problem in result.problems
    ]
    skipped = {each.check: f"not checked: {each.skipped}" for each in results if each.skipped}
    rows = [(r.check, skipped.get(r.check, "WRONG" if r.problems else "ok")) for r in results]
    lines = [table(["Check", "State"], rows)]
    lines += [f"\n{each['message']}\n  To mend: {each['mend']}" for each in problems]
    answer = {"ok": not problems, "problems": problems, "not_checked": list(skipped)}
    invocation.result(answer, "\n".join(lines))
    if problems:
        raise click.exceptions.Exit(1)


def _contents(made: "Manifest") -> Iterator[str]:
    if made.contract:
        chain = f"the chain up to block {made.chain_block}"
        chain = "not the chain, which is not this home's" if made.chain_block is None else chain
        yield f"  a platform: keys, settings, the database, {made.objects:,} objects, and {chain}"
    if made.edge_files:
        yield f"  an edge: its key and the objects that it keeps, in {made.edge_files:,} files"
    if made.participant_files:
        yield "  a participant: its key, tasks, receipts and privacy budget, and no readings"


def _ask_passphrase(explanation: str | None = None, *, repeat: bool = False) -> str:
    from fedsense_ops.backup.passphrases import VARIABLE

    if not at_a_terminal():
        raise BadInputError(f"with no terminal to ask at, use --passphrase-file or {VARIABLE}")
    if explanation:
        note(explanation)
    typed = click.prompt("Passphrase", hide_input=True, confirmation_prompt=repeat, err=True)
    return str(typed).strip()
