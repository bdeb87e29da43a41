"""A platform on a chain that it does not own: others' contracts, and blocks that may change."""

import threading
from contextlib import contextmanager

import pytest
from sqlalchemy import select

from fedsense.api import TaskStatus
from fedsense.errors import BadInputError
from fedsense.wire.amounts import TOKEN
from fedsense.wire.signatures import Signer
from fedsense_chain.deploy import create, deploy
from fedsense_chain.relayer import Relayer
from fedsense_chain.sender import Sender
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Publication
from fedsense_platform.settings import Settings
from fedsense_platform.setup import prepare
from fedsense_platform.tasks import funds, publication
from tests.platform.participants import draft
from tests.platform.steps import (
    complete_round,
    full_audit,
    joined_task,
    killed_before_commit,
    new_operator,
)


@pytest.fixture(scope="module")
def issuer(chain_url, fund):
    """Someone else's ledger and token."""
    signer = Signer.generate()
    fund(signer.address)
    relayer = Relayer(deploy(chain_url, signer), signer)
    relayer.signer = signer
    return relayer


def token_with(issuer, decimals):
    """A contract that answers only calls without arguments, and always with this number."""
    code = f"7236600414600857005b60{decimals:02x}60005260206000f36000526013600df3"
    return create(Sender(issuer.ledger.rpc, issuer.signer), bytes.fromhex(code))


@contextmanager
def others_mining(ledger):
    done = threading.Event()

    def mine():
        while not done.wait(0.05):
            ledger.rpc.call("evm_mine")

    miner = threading.Thread(target=mine)
    miner.start()
    try:
        yield
    finally:
        done.set()
        miner.join()


@pytest.mark.parametrize("setting", ["contract", "reward_token"])
def test_an_operator_pays_with_its_own_tokens(new_backend, issuer, setting):
    theirs = issuer.ledger
    backend = new_backend(**{setting: theirs.address if setting == "contract" else theirs.token})
    operator = new_operator(backend)
    issuer.mint(operator.address, 250 * TOKEN)
    with pytest.raises(BadInputError, match=f"{operator.address} holds 250: send it 50 of"):
        publication.publish(backend, operator, draft(rounds=1))
    with backend.db.reading() as session:
        assert session.scalar(select(Publication)) is None

    issuer.mint(operator.address, 50 * TOKEN)
    task, participants = joined_task(backend, operator, rounds=1)
    complete_round(backend, task, participants)
    assert backend.task(task.id).status == TaskStatus.FINISHED
    assert backend.ledger.token == theirs.token
    assert (backend.ledger.address == theirs.address) == (setting == "contract")


def test_an_operator_takes_its_tokens_out_without_gas(new_backend, issuer):
    backend = new_backend(contract=issuer.ledger.address)
    operator, payout = new_operator(backend).address, Signer.generate().address
    issuer.mint(operator, 7)
    with pytest.raises(BadInputError, match="would be lost"):
        funds.withdraw(backend, operator, backend.ledger.address)

    assert funds.withdraw(backend, operator, payout) == 7
    assert [backend.ledger.balance(each) for each in (operator, payout)] == [0, 7]


def test_a_wrong_token_or_contract_is_named(new_backend, issuer):
    theirs, nobody = issuer.ledger, Signer.generate().address
    for message, settings in {
        "has 18 decimals, and fedsense needs 6": {"reward_token": token_with(issuer, 18)},
        "has no `permit`": {"reward_token": token_with(issuer, 6)},
        "no ERC-20 token": {"reward_token": nobody},
        "no ledger of this version": {"contract": theirs.token},
        f"pays in {theirs.token}": {"contract": theirs.address, "reward_token": nobody},
    }.items():
        with pytest.raises(BadInputError, match=message):
            new_backend(**settings)

    home = new_backend(contract=theirs.address).settings.home
    with pytest.raises(BadInputError, match="Another ledger needs a new home"):
        prepare(Settings.remember(home, contract=nobody))


def test_replacing_unconfirmed_blocks_does_not_halt_payments(new_backend):
    hasty = new_backend()
    careful, rpc = (
        Backend(Settings.remember(hasty.settings.home, confirmations=3)),
        hasty.ledger.rpc,
    )
    operator, snapshot = new_operator(hasty), rpc.call("evm_snapshot")
    hasty.journal.mined = lambda *_: None
    with killed_before_commit(hasty, 3):
        publication.publish(hasty, operator, draft())
    publication.adopt_interrupted(careful)
    assert hasty.ledger.task_count() == 1
    rpc.call("evm_revert", snapshot)

    with others_mining(careful.ledger):
        task, participants = joined_task(careful)
        receipts = complete_round(careful, task, participants) + complete_round(
            careful, task, participants
        )
    assert careful.task(task.id).status == TaskStatus.FINISHED
    assert full_audit(careful, task, receipts).ok
