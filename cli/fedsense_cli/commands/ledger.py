"""Calls on the contract that need no platform: claims, and freeing a task's escrow."""

from pathlib import Path

import click

from fedsense.errors import BadInputError
from fedsense.wire.amounts import format_amount
from fedsense_cli.options import (
    EXISTING_FILE,
    NEW_FILE,
    Invocation,
    common,
    gas_key,
    task_id,
)
from fedsense_cli.record_options import checked_address, record_options
from fedsense_ops.record_location import RecordLocation


@click.group()
@common
def ledger(invocation: Invocation) -> None:
    """Claim earnings and free escrow on the chain, with or without a platform."""


@ledger.command()
@task_id
@click.option(
    "--key", type=EXISTING_FILE, help="The earner's key. [default: the home's participant]"
)
@click.option("--payout", metavar="ADDRESS", callback=checked_address, help="Where it is to go.")
@click.option("--save", type=NEW_FILE, help="Only sign it, for someone with gas to relay.")
@gas_key
@record_options
@common
def claim(
    invocation: Invocation,
    task_id: int,
    key: Path | None,
    payout: str | None,
    save: Path | None,
    gas_key: Path | None,
    where: RecordLocation,
) -> None:
    """Claim all that a task's operator owes a key."""
    from fedsense.wire.signatures import sign_claim
    from fedsense_auditor.keys import read_signer
    from fedsense_ops.relay import Relay
    from fedsense_participant.home import Home

    if key is not None:
        signer = read_signer(key)
    elif (home := Home(invocation.home)).has_key:
        signer, payout = home.signer, payout or home.profile.payout
    else:
        raise BadInputError(f"{invocation.home} has no participant: give the earner's key in --key")
    sender = Relay(invocation.home, where, gas_key)
    chain = sender.ledger
    signed = sign_claim(
        signer,
        chain.domain,
        payout=payout or signer.address,
        operators=[chain.task(task_id).operator],
        nonce=chain.claim_nonce(signer.address),
    )
    if save is None:
        return answer_claim(invocation, signed.payout, sender.claim(signed))
    save.write_bytes(signed.to_bytes())
    hint = f"It can pay only {signed.payout}. Anyone can send it: fedsense ledger relay {save}"
    return invocation.result(signed.model_dump(mode="json"), hint)


@ledger.command()
@click.argument("file", type=EXISTING_FILE)
@gas_key
@record_options
@common
def relay(invocation: Invocation, file: Path, gas_key: Path | None, where: RecordLocation) -> None:
    """Send a claim that somebody else has signed."""
    from fedsense.limits import LIMITS
    from fedsense.wire.signatures import Claim
    from fedsense_ops.relay import Relay

    LIMITS.enforce("document_bytes", file.stat().st_size, str(file))
    signed = Claim.parse(file.read_bytes(), str(file))
    answer_claim(invocation, signed.payout, Relay(invocation.home, where, gas_key).claim(signed))


@ledger.command()
@task_id
@click.option("--gas-key", type=EXISTING_FILE, required=True, help="Any key that has gas.")
@click.option(
    "--key", type=EXISTING_FILE, help="The operator's key, to end a task that is still running."
)
@click.option(
    "--receipts",
    type=EXISTING_FILE,
    multiple=True,
    help="A participant's receipts, to pay it for the round that was left open. Repeatable.",
)
@click.option(
    "--close",
    is_flag=True,
    help="End a running task at once, with its platform's keys/relayer as --gas-key. A receipt of "
    "the open round that is not in --receipts can then take the bond.",
)
@record_options
@common
def refund(
    invocation: Invocation,
    task_id: int,
    gas_key: Path,
    key: Path | None,
    receipts: tuple[Path, ...],
    close: bool,
    where: RecordLocation,
) -> None:
    """Pay what a task owes and return the rest, should its platform be gone. Repeat until done."""
    from fedsense_auditor.disputes import moment
    from fedsense_auditor.keys import read_signer
    from fedsense_auditor.refunds import close_task, concede_challenges, release_funds
    from fedsense_chain.records import Status
    from fedsense_ops.record_sources import ledger_at
    from fedsense_ops.relay import own_relayer
    from fedsense_participant.receipts import read_receipts

    chain, operator = ledger_at(invocation.home, where), read_signer(key) if key else None
    if operator and operator.address != (owner := chain.task(task_id).operator):
        raise BadInputError(f"{key} is not the key of task {task_id}'s operator, {owner}")
    kept = (each.receipt for file in receipts for each in read_receipts(file))
    own = [each for each in kept if each.submission.task == task_id]
    relayer = own_relayer(chain, gas_key)
    if close:
        close_task(relayer, task_id, own)
    concede_challenges(relayer, task_id)
    amount, state, due_at = release_funds(relayer, task_id, operator, own)
    held = state.escrow + state.bond
    text = (
        f"Returned {format_amount(amount)} tokens to {state.operator}. The task is "
        f"{state.status.name.lower()}, and {format_amount(held)} tokens are still held."
    )
    if state.status == Status.RUNNING and not state.noticed_at:
        text += " To end it, give its operator's key in --key."
    elif due_at:
        text += f" Run this again after {moment(due_at)}."
    answer = {"amount": amount, "held": held, "operator": state.operator, "due_at": due_at}
    invocation.result(answer, text)


@ledger.command()
@click.argument("address", callback=checked_address)
@common
def gas(invocation: Invocation, address: str) -> None:
    """Give an address money for gas on the home's own development chain."""
    from fedsense_ops.record import HomeRecord
    from fedsense_ops.services.chain import fund

    fund(HomeRecord.of(invocation.home).settings.chain_url, address)
    invocation.result({"address": address}, f"{address} can pay for gas.")


def answer_claim(invocation: Invocation, payout: str, amount: int) -> None:
    text = f"Sent {format_amount(amount)} tokens to {payout}." if amount else "Nothing to claim."
    invocation.result({"amount": amount, "payout": payout}, text)
