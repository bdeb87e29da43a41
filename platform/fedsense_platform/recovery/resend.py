"""Sending a chain the transactions that it has lost, so that payments can go on."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import select, update

from fedsense.rules.reputation import Roster
from fedsense_chain.conversions import read_roster
from fedsense_chain.errors import RpcError
from fedsense_chain.sender import Sender
from fedsense_platform.backend import Backend, RewoundError, patience
from fedsense_platform.db.tables import Deployment, Phase, Round, Task
from fedsense_platform.rounds.phases.open import close

log = logging.getLogger(__name__)


def resend_lost(backend: Backend) -> bool:
    """Whether the chain had lost a block. Raises `RewoundError` if it cannot be made whole."""
    if backend.chain_is_whole():
        return False
    with backend.signals.lock("relayer"):
        if backend.chain_is_whole():  # Another process came first.
            return False
        _resend(backend)
        with backend.db.reading() as session:
            tasks = session.scalars(select(Task)).all()
        block = backend.ledger.block(backend.deep_block())
        assert block is not None
        _expect_all_of(backend, tasks, block.number)
        for task in tasks:
            _move_roster(backend, task, block.number)
        with backend.db.writing() as session:
            last = {"last_block": block.number, "last_block_hash": block.hash}
            session.execute(update(Deployment).values(last))
            # A refund that was due by the old blocks' times may not be yet.
            session.execute(update(Task).values(due_at=0.0))
    return True


def _resend(backend: Backend) -> None:
    rpc, address = backend.ledger.rpc, backend.coordinator.address
    sender = Sender(rpc, backend.coordinator, patience=patience(backend.settings))
    first = nonce = int(rpc.call("eth_getTransactionCount", address, "latest"), 16)
    while found := backend.journal.mined_at(nonce):
        transaction, block = found
        # Reports name blocks by number, so each goes where it was. Only a development chain is
        # left shorter by a loss, and only such a chain mines on request.
        with suppress(RpcError):
            for _ in range((block or 0) - 1 - backend.ledger.block_number()):
                rpc.call("evm_mine")
        sender.resend(transaction)
        nonce += 1
    log.warning("the chain had lost blocks, and was sent %d transactions again", nonce - first)


def _expect_all_of(backend: Backend, tasks: Sequence[Task], block: int) -> None:
    ledger = backend.ledger
    if not ledger.code_is_ours():
        raise RewoundError("the chain has lost the contract: restore the chain, or a backup")
    for task in tasks:
        on_chain = ledger.task_of(task.operator_address, task.spec) == task.id
        if on_chain and task.settled:
            last = ledger.round(task.id, task.settled)
            # Each report names the one before, so the last vouches for them all.
            on_chain = last is not None and last.end.outcome.report == task.head
        if not on_chain or ledger.task(task.id, block).rounds < task.rounds:
            raise RewoundError(
                f"the chain has lost part of task {task.id} that cannot be sent again: restore "
                "the chain, or a backup that is no newer than it"
            )


def _move_roster(backend: Backend, task: Task, block: int) -> None:
    """A roster's block must follow the last settlement, which may now be in a later one."""
    with backend.db.reading() as session:
        current = task.current_round(session)
        if current is None:
            return
        roster = Roster.parse(current.roster)
    state = backend.ledger.task(task.id, block)
    if state.round != current.number or state.recorded:
        return
    spec, people = backend.spec(task.id), list(roster.evidence)
    moved = read_roster(backend.ledger, spec, task.operator_address, people, block)
    if moved.evidence == roster.evidence:
        with backend.db.writing() as session:
            session.get_one(Task, task.id, with_for_update=True)
            current = session.get_one(Round, (task.id, current.number))
            current.roster = roster.model_copy(update={"block": block}).to_bytes()
            if current.phase == Phase.REPORTED:
                current.report = None
                close(session, current)
