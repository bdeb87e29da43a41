"""Each way in which real nodes differ from a development chain, on anvil behind a proxy."""

import json
from types import SimpleNamespace

import pytest

from fedsense.errors import BadInputError, FedsenseError, UnreachableError
from fedsense.limits import LIMITS
from fedsense.wire.amounts import TOKEN
from fedsense.wire.layout import chunks
from fedsense.wire.signatures import Signer
from fedsense_chain import abi, disputes, releases
from fedsense_chain.abi import LEDGER
from fedsense_chain.challenge_answer import Addends, Opening, most_transactions, openings_per_step
from fedsense_chain.compile import ARTIFACTS
from fedsense_chain.errors import RevertError, RpcError
from fedsense_chain.events import Event
from fedsense_chain.ledger import Ledger
from fedsense_chain.pages import PAGE, PageProof, entry_bytes
from fedsense_chain.preflight import expect_suitable_chain
from fedsense_chain.records import ChallengeKey, RoundRecord
from fedsense_chain.relayer import Relayer
from fedsense_chain.rpc import Request, Rpc
from fedsense_chain.sender import LARGEST_DATA, Patience
from fedsense_chain.task_search import TaskSearch
from fedsense_ops.services.chain import fund
from tests.chain.provider import KEPT, LOG_RANGE, Provider, anvil, refusal
from tests.chain.world import Task, World, people, refused

GAP = 200
SEND = "eth_sendRawTransaction"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with anvil(tmp_path_factory.mktemp("anvil")) as url, Provider(url) as provider:
        yield provider


@pytest.fixture(scope="module")
def world(node):
    return World(node.url, node.fund)


@pytest.fixture
def behaving(node):
    """`behaving(*behaviours, rule=None)` changes the node until the test ends."""

    def change(*behaviours, rule=None):
        node.behaviours, node.rule = set(behaviours), rule
        node.forget()
        return node

    yield change
    change()


@pytest.fixture(scope="module")
def old(world, node):
    """A task whose three rounds, grant and fault lie far apart, and long ago."""
    task = Task(world)
    node.pass_blocks(GAP)
    auditor = task.auditor()
    task.run_round(people(2))
    node.pass_blocks(GAP)
    task.settle([task.unjudged(task.submit(each)) for each in people(PAGE + 1)])
    node.pass_blocks(GAP)
    (omitted,) = task.receipts(people(1))
    task.settle([], void=True)
    fault = disputes.prove_omission(world.stranger, omitted)
    node.pass_blocks(4 * GAP)
    rounds = world.ledger.rounds(task.id)
    assert [len(each.pages) for each in rounds] == [1, 2, 1]
    return SimpleNamespace(id=task.id, auditor=auditor.address, rounds=rounds, fault=fault)


def test_an_answer_fits_the_size_of_a_transaction(world, behaving):
    task = Task(world, sizes={"weights": 262_144})
    task.run_round(people(16))
    challenge, node = task.challenge(task.auditor()), behaving("size_limit")
    before = len(node.transactions)
    assert task.answer(challenge).round == 1
    assert len(node.transactions) - before == most_transactions(task.sizes, 16) == 3


@pytest.mark.parametrize("sections", [1, 3, 16])
@pytest.mark.parametrize("entries", [1, LIMITS.participants, 2**16 - 1])
def test_a_step_at_the_limits_is_as_large_as_will_fit(sections, entries):
    sizes = {"a": LIMITS.parameters - sections} | {f"b{at}": 1 for at in range(sections - 1)}
    depth = (len(chunks(sizes)) - 1).bit_length()
    key = ChallengeKey(task=1, round=1, auditor=Signer.generate().address)
    roots = dict.fromkeys(("base_root", "model_root", "entries_root"), "ab" * 32)
    record = RoundRecord(**roots, count=entries, void=False, settled_at=1)
    page = bytes(min(entries, PAGE) * entry_bytes(sections))
    proof = PageProof([bytes(32)] * -(-entries // PAGE), page)

    def size(openings):
        opening = Opening(bytes(32 + 2 * 2048), [bytes(32)] * depth)
        addends = Addends(0, 0, 1, proof, [opening] * openings)
        return len(LEDGER.call("addToSum", key, record, [0] * 2048, addends))

    most = openings_per_step(sizes, 0, entries)
    assert most >= 3
    assert size(most) <= LARGEST_DATA < size(most + 1)
    # Every other call carries at most a page with its proof, or the sums with two model chunks.
    model = Opening(bytes(1 + 4 * 2048), [bytes(32)] * depth)
    assert len(LEDGER.call("upholdSum", key, record, [0] * 2048, model, model)) < LARGEST_DATA


def test_a_log_range_that_works_is_remembered(world, old, behaving):
    events, node = world.ledger.events(Event, task=old.id), behaving("log_limit")
    assert world.ledger.events(Event, task=old.id) == events
    node.asked.clear()
    last = events[0].block + 5 * LOG_RANGE - 1
    Ledger(node.url, world.ledger.address).events(Event, task=old.id, last_block=last)
    assert node.asked["eth_getLogs"] == 5


def test_with_past_state_only_blocks_near_the_events_are_searched(world, old, behaving):
    node = behaving("log_limit")
    search = TaskSearch(world.ledger, old.id)
    assert (search.rounds(), search.faults()) == (old.rounds, [old.fault])
    assert world.ledger.round(old.id, 2) == old.rounds[1]
    assert world.ledger.grant(old.id, old.auditor).auditor == old.auditor
    assert world.ledger.grant(old.id, world.relayer.address) is None
    assert node.blocks_searched < GAP / 2


def test_without_past_state_a_search_keeps_to_the_task_s_lifetime(world, old, behaving):
    node, ledger = behaving("log_limit", "pruned_state", "old_receipts"), world.ledger
    assert ledger.rounds(old.id) == old.rounds
    assert node.blocks_searched < 3.2 * GAP
    for settled, most in zip(old.rounds, (1.2 * GAP, 1.2 * GAP, 2 * LOG_RANGE), strict=True):
        node.blocks_searched = 0
        assert ledger.round(old.id, settled.end.round, settled.transactions) == settled
        assert node.blocks_searched < most


def test_a_round_s_transactions_spare_any_search(world, old, behaving):
    node, (first, second, _) = behaving(), old.rounds
    assert world.ledger.round(old.id, 2, second.transactions) == second
    assert not node.blocks_searched
    for wrong in (first.transactions, second.transactions[1:]):
        assert world.ledger.round(old.id, 2, wrong) == second


def test_old_receipts_are_not_needed(world, old, behaving):
    behaving("old_receipts")
    assert world.ledger.creation_is_ours()
    assert world.ledger.gas_used(old.rounds[0].transactions) == [0]
    pruned = refusal("pruned history unavailable", 4444)
    behaving(rule=lambda method, _: method == "eth_getBlockByNumber" and pruned)
    assert world.ledger.creation_is_ours() is None


@pytest.mark.parametrize("behaviour", ["rate_limit", "batch_limit"])
def test_requests_get_past_limits_on_rates_and_batches(world, old, behaving, behaviour):
    wanted = [Request("eth_getBlockByNumber", [hex(number), False]) for number in range(3)]
    blocks = world.ledger.rpc.batch(wanted)
    behaving(behaviour)
    assert all(world.ledger.rpc.batch(wanted) == blocks for _ in range(25))


def test_a_node_without_batches_is_asked_one_by_one(serve):
    def app(environ, start_response):
        asked = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
        is_batch = isinstance(asked, list)
        start_response("413 Too Large" if is_batch else "200 OK", [])
        return [b"" if is_batch else json.dumps({"result": asked["params"][0]}).encode()]

    assert Rpc(f"{serve(app)}/single").batch([Request("echo", [n]) for n in range(5)]) == [
        *range(5)
    ]


def test_throttling_that_lasts_is_out_of_reach_and_no_refusal(world, behaving):
    node = behaving(rule=lambda *_: refusal("credits limited to 6000/sec", -32012))
    with pytest.raises(UnreachableError, match="6000/sec"):
        Rpc(node.url, timeout=0.5).call("eth_blockNumber")
    assert 2 < node.asked.total() < 8


def test_a_receipt_counts_only_once_its_block_is_sealed(world, task, behaving):
    behaving("preconfirmations")
    event = task.run_round(people(1)).event
    assert event.block_hash == world.ledger.block(event.block).hash


def test_a_node_that_is_still_indexing_causes_no_second_send(world, behaving):
    answers = iter([refusal("transaction indexing is in progress")] * 4)
    behaving(rule=lambda method, _: "Receipt" in method and next(answers, None))
    owner = Signer.generate().address
    Relayer(world.ledger, world.coordinator, patience=Patience(receipt_lag=0)).mint(owner, 1)
    assert world.ledger.balance(owner) == 1


def test_reads_after_a_write_see_it_whichever_server_answers(world, behaving):
    node, ledger = behaving("lag"), world.ledger
    node.pass_blocks(1)
    task = Task(world)
    for number in (1, 2):
        block = task.settle([], void=True).event.block
        for read in (
            lambda: ledger.task(task.id).round - 1,
            lambda: len(ledger.rounds(task.id)),
            lambda block=block: ledger.task(task.id, block).round - 1,
            lambda block=block: ledger.events(Event, task=task.id, last_block=block)[-1].round,
            lambda block=block, number=number: ledger.block(block) and number,
        ):
            for _ in range(2):
                node.fall_behind()
                assert read() == number


def test_pruned_state_is_refused_at_once_in_whatever_words(world, old, behaving):
    past = old.rounds[0].end.block
    node = behaving(rule=lambda _, params: hex(past) in params and refusal("header not found"))
    with pytest.raises(RpcError):
        world.ledger.task(old.id, past)
    assert node.asked["eth_call"] == 1


@pytest.mark.parametrize("behaviour", ["dear_gas", "free_gas"])
def test_a_ledger_works_whatever_gas_costs(behaving, behaviour):
    node = behaving(behaviour)
    world = World(node.url, node.fund)
    task = Task(world)
    assert task.run_round(people(2)).event.paid > TOKEN
    penniless = Signer.generate().address
    assert world.ledger.has_gas(penniless) == (behaviour == "free_gas")
    if behaviour == "free_gas":
        fund(node.url, penniless)
    else:
        with pytest.raises(BadInputError, match="cannot pay for gas"):
            fund(node.url, penniless)


def test_a_refusal_costs_no_gas(world, task, behaving, monkeypatch):
    node, settlement = behaving(), task.draft([])
    with refused("RoundsTooFewUpdates"):
        world.relayer.settle(settlement)
    monkeypatch.setattr("fedsense_chain.relayer.time", lambda: world.ledger.block().time + 12)
    with refused("ReceiptsNotOverdue"):
        world.relayer.transact("abandon", task.id)
    assert not node.asked[SEND]


def test_a_transaction_that_fails_is_not_paid_for_again_at_once(world, task, behaving):
    node = behaving(rule=lambda method, _: method == "eth_estimateGas" and {"result": hex(40_000)})
    relayer, settlement = Relayer(world.ledger, world.coordinator), task.draft([], void=True)
    for _ in range(5):
        with pytest.raises(FedsenseError, match="failed"):
            relayer.settle(settlement)
    assert node.asked[SEND] == 1

    hasty = Relayer(world.ledger, world.coordinator, patience=Patience(resend_after=0))
    with pytest.raises(RevertError, match="failed"):
        hasty.settle(settlement)
    assert hasty.settle(settlement).event.round == 1


def test_a_development_chain_gets_an_estimate_once_a_fixed_limit_has_failed(world, task, behaving):
    node = behaving()
    world.ledger.rpc.node.is_development = True
    owner = Signer.generate().address
    world.relayer.sender.send(world.ledger.token, abi.TOKEN.call("mint", owner, 1), gas=30_000)
    assert (world.ledger.balance(owner), node.asked[SEND]) == (1, 2)
    settlement = task.draft([])
    for _ in range(3):
        with refused("RoundsTooFewUpdates"):
            world.relayer.settle(settlement)
    assert node.asked[SEND] == 3


def test_a_usual_chain_is_suitable_and_the_probes_cost_nothing(world, behaving):
    node = behaving("size_limit", "log_limit", "pruned_state", "batch_limit", "lag")
    block = node.chain.head()
    expect_suitable_chain(node.url, Signer.generate(), confirmations=12)
    # On a busy machine, anvil may still add a block for an earlier test's transaction.
    later = (hex(number) for number in range(block + 1, node.chain.head() + 1))
    blocks = [node.chain.call("eth_getBlockByNumber", number, True) for number in later]
    senders = {each["from"].lower() for it in blocks for each in it["transactions"]}
    assert senders <= {world.coordinator.address}


def _l1_block_number(method, params):
    return method == "eth_call" and {"result": f"0x{21_000_000:064x}"}


def _no_sha256(method, params):
    return method == "eth_call" and "to" in params[0] and {"result": "0x"}


@pytest.mark.parametrize(
    ("reason", "rule"),
    [
        ("see block number 21,000,000", _l1_block_number),
        ("SHA-256", _no_sha256),
        ("does not run EVM code", lambda method, _: method == "eth_call" and refusal("no")),
        ("serves no logs", lambda method, _: method == "eth_getLogs" and refusal("disabled")),
        ("refuses transactions of", lambda method, _: method == SEND and refusal("oversized data")),
    ],
)
def test_a_chain_that_cannot_work_is_refused_with_the_reason(behaving, reason, rule):
    with pytest.raises(BadInputError, match=reason):
        expect_suitable_chain(behaving(rule=rule).url, Signer.generate())


def test_more_confirmations_than_the_node_keeps_state_for_are_refused(old, behaving):
    with pytest.raises(BadInputError, match="keeps no state"):
        expect_suitable_chain(behaving("pruned_state").url, Signer.generate(), 2 * KEPT)


@pytest.mark.parametrize(
    ("reason", "options"),
    [("older than Shanghai", ["paris"]), ("hold 8,000,000 gas", ["osaka", "--gas-limit=8000000"])],
)
def test_old_rules_and_small_blocks_are_refused(tmp_path, reason, options):
    with anvil(tmp_path, *options) as url, pytest.raises(BadInputError, match=reason):
        expect_suitable_chain(url, Signer.generate())


def test_the_shipped_contract_is_listed_among_the_released():
    artifact = json.loads((ARTIFACTS / "Ledger.json").read_text())
    assert releases.is_released(bytes.fromhex(artifact["runtime"]))
    assert releases.is_released_creation(bytes.fromhex(artifact["bytecode"]) + bytes(32))


def test_a_later_build_still_knows_the_released_contract_and_no_other(world, monkeypatch):
    monkeypatch.setattr(LEDGER, "runtime", LEDGER.runtime + b"\0")
    monkeypatch.setattr(LEDGER, "_bytecode", LEDGER._bytecode + b"\0")
    assert world.ledger.code_is_ours()
    assert world.ledger.creation_is_ours()
    assert not Ledger(world.url, world.ledger.token).code_is_ours()
