"""Taking a coordinator to the contract."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError, FedsenseError
from fedsense_cli.options import (
    EXISTING_FILE,
    NUMBER,
    Invocation,
    common,
    gas_key,
    task_id,
)
from fedsense_cli.record_options import RecordLocation, record_options

if TYPE_CHECKING:
    from fedsense.api import Dispute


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
    from fedsense_auditor.disputes import advance_receipt_dispute, receipt_dispute
    from fedsense_chain.relayer import Relayer
    from fedsense_cli.record_sources import ledger_at
    from fedsense_cli.relayers import relay_for
    from fedsense_participant.receipts import read_receipts

    found = [it for it in read_receipts(file) if number in (None, it.receipt.submission.round)]
    if len(found) != 1:
        which = ": name one with --round" if number is None else f" of round {number}"
        raise BadInputError(f"{file} holds {len(found)} receipts{which}")
    [kept] = found
    contract = where.contract or kept.domain.contract
    ledger = ledger_at(invocation.home, where._replace(contract=contract))
    relay = relay_for(invocation.home, where, ledger, gas_key)
    if isinstance(relay, Relayer):
        advance_receipt_dispute(relay, kept.receipt)
    else:
        relay.dispute(kept.receipt)
    _answer(invocation, receipt_dispute(ledger, kept.receipt))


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
    from fedsense_auditor.disputes import advance_sum_challenge, sign_sum_challenge, sum_dispute
    from fedsense_auditor.keys import KeyFile
    from fedsense_auditor.sums import first_wrong_chunk
    from fedsense_chain.records import ChallengeKey
    from fedsense_chain.relayer import Relayer
    from fedsense_cli.record_sources import ledger_at, store_at
    from fedsense_cli.relayers import relay_for

    own, ledger = KeyFile.read(key), ledger_at(invocation.home, where)
    relay = relay_for(invocation.home, where, ledger, gas_key)
    challenge_key = ChallengeKey(task=task_id, round=number, auditor=own.signer.address)
    if (made := ledger.challenge(task_id, number, challenge_key.auditor)).made_at:
        chunk = made.chunk
    elif chunk is None:
        store = store_at(invocation.home, where)
        chunk = first_wrong_chunk(ledger, store, task_id, number, own.task_key(ledger, task_id))
    challenge = sign_sum_challenge(ledger, own.signer, task=task_id, round=number, chunk=chunk)
    if isinstance(relay, Relayer):
        advance_sum_challenge(relay, challenge)
    else:
        relay.challenge(challenge)
    _answer(invocation, sum_dispute(ledger, challenge_key))


def _answer(invocation: Invocation, found: "Dispute | None") -> None:
    """`found` is read from the chain, since a platform's word is not trusted."""
    if found is None:
        raise FedsenseError("the platform did not relay it: send it yourself, with --gas-key")
    invocation.result(found.model_dump(mode="json"), found.message)
