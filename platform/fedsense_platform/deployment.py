"""Which ledger a platform uses: the one that it had, one that its settings name, or a new one."""

from fedsense.errors import BadInputError
from fedsense.wire.amounts import DECIMALS
from fedsense.wire.signatures import Signer
from fedsense_chain.abi import TOKEN
from fedsense_chain.deploy import deploy
from fedsense_chain.errors import RevertError, RpcError
from fedsense_chain.ledger import Ledger
from fedsense_chain.preflight import expect_suitable_chain
from fedsense_chain.rpc import Rpc, from_hex, to_hex
from fedsense_platform.backend import Backend, patience
from fedsense_platform.db.database import Database
from fedsense_platform.db.journal import TransactionJournal
from fedsense_platform.db.tables import Deployment
from fedsense_platform.keyring import Keyring
from fedsense_platform.settings import Settings


def first_deployment(settings: Settings, db: Database) -> Deployment:
    """For an empty database, which may be in the place of a lost one."""
    relayer, mints = Signer(settings.relayer_secret()), False
    expect_suitable_chain(settings.chain_url, relayer, settings.confirmations)
    if earlier := _earlier_ledger(settings):
        ledger, mints = earlier
    elif settings.contract:
        ledger = Ledger(settings.chain_url, settings.contract)
        if not ledger.code_is_ours() or ledger.creation_is_ours() is False:
            raise BadInputError(
                f"FEDSENSE_CONTRACT: the chain has no ledger of this version of fedsense at "
                f"{ledger.address}"
            )
        _expect_token(ledger, settings.reward_token)
        _expect_usable(ledger.rpc, ledger.token)
    else:
        if token := settings.reward_token:
            _expect_usable(Rpc(settings.chain_url), token)
        journal, mints = TransactionJournal(db), not token
        # A start that was cut short may have tried another chain.
        journal.clear()
        waiting = patience(settings)
        ledger = deploy(settings.chain_url, relayer, token=token, patience=waiting, journal=journal)
    # Not the latest block, which a shared chain may yet replace.
    block = ledger.block(ledger.deployed_block)
    assert block is not None
    return Deployment(
        contract=ledger.address,
        chain_id=ledger.domain.chain_id,
        coordinator=relayer.address,
        mints=mints,
        last_block=block.number,
        last_block_hash=block.hash,
    )


def _earlier_ledger(settings: Settings) -> tuple[Ledger, bool] | None:
    """The one that the home's keys are for, if the chain has it, and whether the relayer mints."""
    if known := Keyring(settings.home).ledger():
        ledger = Ledger(settings.chain_url, known.contract)
        if ledger.domain.chain_id == known.chain_id and ledger.code_is_ours():
            return ledger, known.mints
    return None


def expect_same_ledger(backend: Backend) -> None:
    """Tasks and earnings cannot move, so settings that name another ledger are a mistake."""
    settings, held = backend.settings, backend.domain
    named = (backend.ledger.domain.chain_id, settings.contract or held.contract)
    if named != (held.chain_id, held.contract):
        raise BadInputError(
            f"this platform uses the contract {held.contract} on chain {held.chain_id}, but its "
            f"settings give {named[1]} on chain {named[0]}. Another ledger needs a new home"
        )
    _expect_token(backend.ledger, settings.reward_token)


def _expect_token(ledger: Ledger, token: str | None) -> None:
    if token and token != ledger.token:
        raise BadInputError(
            f"FEDSENSE_REWARD_TOKEN is {token}, but the contract {ledger.address} pays in "
            f"{ledger.token}, which cannot change"
        )


def _expect_usable(rpc: Rpc, token: str) -> None:
    def view(function: str, *arguments: object) -> object:
        call = {"to": token, "data": to_hex(TOKEN.call(function, *arguments))}
        try:
            return TOKEN.result(function, from_hex(rpc.call("eth_call", call, "latest")))
        except (BadInputError, RevertError, RpcError):
            return None

    if (decimals := view("decimals")) is None:
        raise BadInputError(f"the chain has no ERC-20 token at {token}")
    if decimals != DECIMALS:
        raise BadInputError(
            f"the token {token} has {decimals} decimals, and fedsense needs {DECIMALS}: every "
            "amount would be wrong"
        )
    if view("DOMAIN_SEPARATOR") is None or view("nonces", token) is None:
        raise BadInputError(
            f"the token {token} has no `permit` (ERC-2612), which operators need: they have no gas"
        )
