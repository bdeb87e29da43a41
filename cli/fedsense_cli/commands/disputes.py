"""Taking a coordinator to the contract."""

from pathlib import Path

import click

from fedsense.errors import BadInputError
from fedsense_cli.options import (
    EXISTING_FILE,
    NUMBER,
    Invocation,
    common,
    gas_key,
    task_id,
)
from fedsense_cli.record_options import record_options
from fedsense_ops.record_location import RecordLocation


@click.group()
@common
def dispute(invocation: Invocation) -> None:
    """Have the contract decide a fault. Repeat a command to take the next step."""


@dispute.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--round", "number", type=int, help="Which, if the file holds several receipts.")
@gas_key
@record_options
@common
def receipt(
    invocation: Invocation,
    file: Path,
    number: int | None,
    gas_key: Path | None,
    where: RecordLocation,
) -> None:
    """Show that a receipt was left out of its round, or that the round was never settled."""
    from fedsense_ops.relay import Relay
    from fedsense_participant.receipts import read_receipts

    found = [it for it in read_receipts(file) if number in (None, it.receipt.submission.round)]
    if len(found) != 1:
        which = ": name one with --round" if number is None else f" of round {number}"
        raise BadInputError(f"{file} holds {len(found)} receipts{which}")
    [kept] = found
    contract = where.contract or kept.domain.contract
    relay = Relay(invocation.home, where._replace(contract=contract), gas_key)
    outcome = relay.dispute_receipt(kept.receipt)
    invocation.result(outcome.model_dump(mode="json"), outcome.message)


@dispute.command("sum")
@task_id
@click.argument("number", metavar="ROUND", type=NUMBER)
@click.option("--key", type=EXISTING_FILE, required=True, help="A named auditor's key.")
@click.option(
    "--chunk",
    type=click.IntRange(0, 10**9 - 1),
    help="Challenge this chunk, right or wrong. [default: the first that is wrong]",
)
@gas_key
@record_options
@common
def wrong_sum(
    invocation: Invocation,
    task_id: int,
    number: int,
    key: Path,
    chunk: int | None,
    gas_key: Path | None,
    where: RecordLocation,
) -> None:
    """Challenge a round's sum, for a deposit of one round's reward that is lost if it is right."""
    from fedsense_auditor.keys import KeyFile
    from fedsense_ops.relay import Relay

    auditor = KeyFile.read(key)
    outcome = Relay(invocation.home, where, gas_key).challenge_sum(auditor, task_id, number, chunk)
    invocation.result(outcome.model_dump(mode="json"), outcome.message)
