"""The real chain behind a proxy that behaves as shared nodes do."""

import json
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from eth_account.typed_transactions import TypedTransaction
from hexbytes import HexBytes
from werkzeug import Request, Response

from fedsense.errors import FedsenseError, UnreachableError
from fedsense.wire.signatures import Signer
from fedsense_chain.errors import RpcError
from fedsense_chain.events import Event
from fedsense_chain.ledger import Ledger
from fedsense_chain.relayer import Relayer
from fedsense_chain.rpc import READ_METHODS
from fedsense_chain.sender import Patience
from tests.chain.world import people

SEND = "eth_sendRawTransaction"
REFUSAL = {"error": {"code": -32005, "message": "not here"}}


@pytest.fixture
def behind(world, serve):
    """`behind(rule)` is the ledger through a proxy. A rule may answer in the chain's place."""

    def proxy(rule, **options):
        def answer(call):
            own = rule(call["method"], call.get("params"))
            if own is None:
                return requests.post(world.url, json=call).json()
            return {"jsonrpc": "2.0", "id": call["id"]} | own

        @Request.application
        def app(request):
            calls = request.json
            ledger.round_trips += 1
            answers = list(map(answer, calls)) if isinstance(calls, list) else answer(calls)
            return Response(json.dumps(answers), content_type="application/json")

        # A process remembers what it has learnt of a URL, and ports are used again.
        ledger = Ledger(f"{serve(app)}/{secrets.token_hex(8)}", world.ledger.address, **options)
        ledger.round_trips = 0
        return ledger

    return proxy


def mint_once(world, ledger, **patience):
    owner = Signer.generate().address
    Relayer(ledger, world.coordinator, patience=Patience(**patience)).mint(owner, 1)
    assert world.ledger.balance(owner) == 1


def test_reading_needs_only_the_listed_methods_and_uses_the_given_session(task, behind):
    (author,), session, seen = people(1), requests.Session(), []
    session.hooks["response"].append(lambda response, **_: seen.append(response))
    settled = task.run_round([author])
    ledger = behind(lambda method, _: None if method in READ_METHODS else REFUSAL, session=session)

    with ThreadPoolExecutor(1) as another_thread:
        (round,) = another_thread.submit(ledger.rounds, task.id).result()
    assert ledger.code_is_ours()
    assert ledger.domain == task.world.domain
    assert ledger.gas_used(round.transactions) == [settled.gas_used]
    assert ledger.block(round.end.block).hash == round.end.block_hash
    assert ledger.block(10**9) is None
    assert ledger.earnings(author.address, [task.operator.address]).earned == settled.event.paid
    assert len(seen) == ledger.round_trips


def test_a_limit_on_log_ranges_loses_no_event(world, task, behind):
    for _ in range(4):
        task.settle([], void=True)

    def two_blocks_at_most(method, params):
        if method == "eth_getLogs":
            blocks = int(params[0]["toBlock"], 16) - int(params[0]["fromBlock"], 16) + 1
            return REFUSAL if blocks > 2 else None
        return None

    found = behind(two_blocks_at_most).events(Event, task=task.id)
    assert found == world.ledger.events(Event, task=task.id)
    assert len(found) == 9
    with pytest.raises(RpcError, match="not here"):
        behind(lambda method, _: REFUSAL if method == "eth_getLogs" else None).rounds(task.id)


def test_a_settlement_is_sent_after_one_round_trip_and_no_estimate(world, task, behind):
    methods = []
    ledger = behind(lambda method, _: methods.append(method) or None)
    relayer = Relayer(ledger, world.coordinator)
    relayer.mint(task.operator.address, 0)
    methods.clear()
    relayer.settle(task.draft(task.accepted([task.submit(each) for each in people(2)])))
    asked = ["eth_getTransactionCount", "eth_gasPrice", "eth_maxPriorityFeePerGas"]
    assert methods[:5] == [*asked, SEND, "eth_getTransactionReceipt"]


def test_a_dropped_transaction_is_sent_again_at_a_higher_fee(world, behind):
    offers = []

    def drop_the_first_two(method, params):
        if method == SEND:
            offers.append(TypedTransaction.from_bytes(HexBytes(params[0])).as_dict())
            return {"result": "0x"} if len(offers) <= 2 else None
        return None

    mint_once(world, behind(drop_the_first_two), resend_after=0.05)
    assert len({offer["nonce"] for offer in offers}) == 1
    assert offers[0]["maxFeePerGas"] < offers[1]["maxFeePerGas"] < offers[2]["maxFeePerGas"]


def test_a_transaction_whose_answer_is_lost_runs_once(world, behind):
    def deliver_twice(method, params):
        if method == SEND:
            world.ledger.rpc.call(method, *params)

    mint_once(world, behind(deliver_twice))


def test_a_nonce_taken_by_another_transaction_is_passed_over(world, behind):
    rivals = [Signer.generate().address]

    def come_first(method, _):
        if method == SEND and rivals:
            world.relayer.mint(rivals.pop(), 1)

    mint_once(world, behind(come_first), receipt_lag=0.3)


def test_a_receipt_that_lags_behind_the_nonce_causes_no_second_send(world, behind):
    hidden = iter([{"result": None}] * 6)
    mint_once(world, behind(lambda method, _: next(hidden, None) if "Receipt" in method else None))


def test_confirmations_are_waited_for(world, behind):
    def mine_when_asked(method, _):
        if method == "eth_blockNumber":
            world.ledger.rpc.call("evm_mine")

    start = world.ledger.block_number()
    mint_once(world, behind(mine_when_asked), confirmations=3)
    assert world.ledger.block_number() == start + 3


def test_a_chain_without_priority_fees_gets_a_plain_price(world, behind):
    mint_once(world, behind(lambda method, _: REFUSAL if "Priority" in method else None))


def test_a_chain_that_never_mines_is_given_up_on(world, behind):
    ledger = behind(lambda method, _: {"result": "0x"} if method == SEND else None)
    with pytest.raises(UnreachableError, match="did not confirm"):
        mint_once(world, ledger, resend_after=0.05, give_up_after=0.2)


def test_a_key_without_gas_is_told_so(world):
    with pytest.raises(FedsenseError, match="too little money for gas"):
        Relayer(world.ledger, Signer.generate()).mint(world.relayer.address, 1)


def test_nonce_zero_does_nothing(world, task):
    task.stop()
    refund = Relayer(world.ledger, world.funded()).refund(task.id)
    assert world.ledger.rpc.call("eth_getTransactionByHash", refund.transaction)["nonce"] == "0x1"


MINTER = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from filelock import FileLock
from fedsense.wire.signatures import Signer
from fedsense_chain.ledger import Ledger
from fedsense_chain.relayer import Relayer

url, contract, secret, lock, owner = json.loads(input())
relayer = Relayer(Ledger(url, contract), Signer(bytes.fromhex(secret)), FileLock(lock))
print(flush=True)
with ThreadPoolExecutor(7) as pool:
    list(pool.map(lambda amount: relayer.mint(owner, amount), json.loads(input())))
"""


def test_twenty_transactions_from_three_processes_are_each_mined_once(world, tmp_path):
    # statechannels#725
    owner, start = Signer.generate().address, world.ledger.block_number()
    secret, lock = world.coordinator.secret.hex(), str(tmp_path / "lock")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    minters = [subprocess.Popen([sys.executable, "-c", MINTER], **pipes) for _ in range(3)]
    for minter in minters:
        setup = [world.url, world.ledger.address, secret, lock, owner]
        print(json.dumps(setup), file=minter.stdin, flush=True)
    for minter in minters:
        minter.stdout.readline()
    for place, minter in enumerate(minters):
        print([2**bit for bit in range(place, 20, 3)], file=minter.stdin, flush=True)
    for minter in minters:
        minter.communicate()

    assert [minter.returncode for minter in minters] == [0, 0, 0]
    assert world.ledger.balance(owner) == 2**20 - 1
    assert world.ledger.block_number() == start + 20
