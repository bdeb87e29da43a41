"""Auditors' keys, and naming auditors for a task."""

from pathlib import Path

import click

from fedsense_cli.options import (
    EXISTING_FILE,
    NEW_FILE,
    Invocation,
    common,
    platform_url,
    task_id,
)
from fedsense_cli.record_options import record_options
from fedsense_ops.record_location import RecordLocation


@click.group()
@common
def auditor(invocation: Invocation) -> None:
    """Make an auditor's key, and grant it a task."""


@auditor.command()
@click.argument("file", type=NEW_FILE)
@common
def new(invocation: Invocation, file: Path) -> None:
    """Make an auditor's key, and print the id to give to an operator."""
    from fedsense_auditor.keys import KeyFile

    KeyFile.for_new_auditor().write(file)
    _show_id(invocation, file)


@auditor.command("id")
@click.argument("file", type=EXISTING_FILE)
@common
def show_id(invocation: Invocation, file: Path) -> None:
    """Print the public id of an auditor's key."""
    _show_id(invocation, file)


@auditor.command()
@task_id
@click.argument("auditor_id", metavar="AUDITOR")
@click.option("--deposit", is_flag=True, help="Also give it the tokens for one challenge.")
@platform_url
@common
def grant(
    invocation: Invocation, task_id: int, auditor_id: str, deposit: bool, url: str | None
) -> None:
    """Let an auditor read every update of a task. It cannot be undone."""
    with invocation.as_operator(url, task_id) as platform:
        granted = platform.grant(task_id, auditor_id, deposit=deposit)
    invocation.result(granted.model_dump(), f"{granted.auditor} is an auditor of task {task_id}.")


@auditor.command("list")
@task_id
@record_options
@common
def list_auditors(invocation: Invocation, task_id: int, where: RecordLocation) -> None:
    """List the auditors that the chain names for a task."""
    from fedsense_auditor.keys import named_auditors
    from fedsense_ops.record_sources import ledger_at

    named = [str(each) for each in named_auditors(ledger_at(invocation.home, where), task_id)]
    invocation.result({"auditors": named}, "\n".join(named) or f"Task {task_id} names no auditor.")


@auditor.command("task-key")
@task_id
@click.argument("file", type=NEW_FILE)
@click.option("--key", type=EXISTING_FILE, help="A named auditor's key. [default: the home's copy]")
@record_options
@common
def task_key(
    invocation: Invocation, task_id: int, file: Path, key: Path | None, where: RecordLocation
) -> None:
    """Save a task's own key, for a full audit of a bundle. It opens every update."""
    from fedsense_auditor.keys import KeyFile
    from fedsense_ops.record_sources import ledger_at, task_key_at

    found = task_key_at(invocation.home, ledger_at(invocation.home, where), task_id, key)
    KeyFile(sealing=found.secret.hex()).write(file)
    invocation.result({"file": str(file)}, f"The key of task {task_id} is in {file}.")


def _show_id(invocation: Invocation, file: Path) -> None:
    from fedsense_auditor.keys import KeyFile

    public = KeyFile.read(file).auditor
    invocation.result({"id": str(public), **public.model_dump()}, str(public))
