"""An operator's tokens: funding a task, freeing its money once it ends, and withdrawing."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import time

from sqlalchemy import update

from fedsense.errors import BadInputError
from fedsense.wire.amounts import format_amount
from fedsense.wire.signatures import Signer, sign_permit
from fedsense_auditor.refunds import release_funds
from fedsense_chain.abi import TOKEN
from fedsense_chain.relayer import Relayer
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task

_NO_DEADLINE = 2**256 - 1
# A chain's clock may be a little behind this machine's.
_CLOCK_MARGIN_SECONDS = 60


@contextmanager
def funded(backend: Backend, operator: str, amount: int) -> Iterator[tuple[Relayer, Signer]]:
    """The operator holds `amount` during the block."""
    with backend.signals.lock(f"funds:{operator}"):
        yield mint_up_to(backend, operator, amount), backend.operator_key(operator)


def mint_up_to(backend: Backend, owner: str, amount: int) -> Relayer:
    """Only the development token can be minted. Any other must be there already."""
    relayer = backend.relayer()
    if missing := to_mint(backend, owner, amount):
        relayer.mint(owner, missing)
    return relayer


def to_mint(backend: Backend, owner: str, amount: int) -> int:
    """How much `owner` lacks of `amount`. Raises if that is more than the platform can mint."""
    held = backend.ledger.balance(owner)
    missing = max(amount - held, 0)
    if missing and not backend.deployment().mints:
        raise BadInputError(
            f"this takes {format_amount(amount)} tokens, and {owner} holds {format_amount(held)}: "
            f"send it {format_amount(missing)} of the token {backend.ledger.token} on chain "
            f"{backend.domain.chain_id}"
        )
    return missing


def withdraw(backend: Backend, operator: str, payout: str) -> int:
    """Sends on all that an operator holds outside escrow, such as refunds. The relayer pays gas."""
    ledger, relayer = backend.ledger, backend.relayer().address
    if payout in (ledger.address, ledger.token) or not int(payout, 16):
        raise BadInputError(f"tokens sent to {payout} would be lost")
    with backend.signals.lock(f"funds:{operator}"):
        if not (amount := ledger.balance(operator)):
            raise BadInputError(f"{operator} holds no tokens")
        signature = sign_permit(
            backend.operator_key(operator),
            bytes.fromhex(ledger.token_view("DOMAIN_SEPARATOR")),
            spender=relayer,
            value=amount,
            nonce=ledger.token_view("nonces", operator),
            deadline=_NO_DEADLINE,
        )
        parts = int(signature[128:], 16), signature[:64], signature[64:128]
        for call in (
            TOKEN.call("permit", operator, relayer, amount, _NO_DEADLINE, *parts),
            TOKEN.call("transferFrom", operator, payout, amount),
        ):
            backend.relayer().sender.send(ledger.token, call)
    return amount


def free_funds(backend: Backend, task: Task) -> int | None:
    """Takes every step now open towards the task's money. Returns the chain time of the next."""
    operator, receipts = (
        backend.operator_key(task.operator_address),
        backend.unsettled_receipts(task),
    )
    return release_funds(backend.relayer(), task.id, operator, receipts).due_at


def refund_when_due(backend: Backend, task: Task) -> None:
    """The bond, and all that a halted task holds, wait for the dispute window to close."""
    due_at: float | None = None
    if (free_at := free_funds(backend, task)) is not None:
        latest = backend.ledger.block()
        chain_time = latest.time if latest else 0
        # An idle chain's last block is old, and a local chain's clock stops while it is down.
        now = max(chain_time, time()) if time() < free_at else chain_time
        due_at = time() + max(free_at - now, 0) + _CLOCK_MARGIN_SECONDS
    with backend.db.writing() as session:
        session.execute(update(Task).filter_by(id=task.id).values(due_at=due_at))
