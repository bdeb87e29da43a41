"""The platform on anvil behind a proxy that behaves as real nodes do, and its challenge watcher."""

import os
from time import time
from types import SimpleNamespace

import pytest
from redis import Redis

from fedsense.api import TaskStatus
from fedsense.errors import BadInputError, UnreachableError
from fedsense.wire.signatures import Signer, sign_receipt
from fedsense_auditor import audit
from fedsense_auditor.keys import KeyFile
from fedsense_chain import challenge_answer, disputes
from fedsense_chain.events import SumUpheld
from fedsense_chain.ledger import Ledger
from fedsense_chain.relayer import Relayer
from fedsense_ops.services import ports
from fedsense_platform.backend import Backend
from fedsense_platform.health import Health
from fedsense_platform.recovery.reindex import rebuild
from fedsense_platform.settings import Settings
from fedsense_platform.setup import prepare
from fedsense_platform.tasks import auditors
from fedsense_platform.tasks.challenges import expect_answerable, expect_watching, unanswered
from fedsense_platform.web.app import create_app
from fedsense_worker import watcher
from fedsense_worker.watcher import watch
from tests.chain.provider import BEHAVIOURS, KEPT, Provider, anvil, refusal
from tests.platform.steps import complete_round, joined_task, model_of

# FEDSENSE_TEST_EFFORT above 1 also runs each behaviour alone.
ALONE = BEHAVIOURS if int(os.environ.get("FEDSENSE_TEST_EFFORT", "1")) > 1 else ()
DAY = 86_400


@pytest.fixture(scope="module")
def anvil_url(tmp_path_factory):
    with anvil(tmp_path_factory.mktemp("anvil")) as url:
        yield url


@pytest.fixture(scope="module")
def backend_on(tmp_path_factory, ipfs, redis_url, new_database):
    def make(node):
        stores = {"chain_url": node.url, "ipfs_url": ipfs.url, "redis_url": redis_url}
        home = tmp_path_factory.mktemp("shared")
        settings = Settings.remember(
            home, ipfs_token=ipfs.token, database_url=new_database(), **stores
        )
        node.fund(Signer(settings.relayer_secret()).address)
        prepare(settings)
        return Backend(settings)

    return make


@pytest.fixture(scope="module")
def shared(anvil_url, backend_on):
    with Provider(anvil_url, "log_limit", "pruned_state") as node:
        yield SimpleNamespace(node=node, backend=backend_on(node))


@pytest.fixture
def clock(monkeypatch):
    """`clock.ahead` is added to the time that the watcher sees."""
    clock = SimpleNamespace(ahead=0)
    monotonic = watcher.monotonic
    monkeypatch.setattr(watcher, "time", lambda: time() + clock.ahead)
    monkeypatch.setattr(watcher, "monotonic", lambda: monotonic() + clock.ahead)
    return clock


def stranger(backend, node):
    signer = Signer.generate()
    node.fund(signer.address)
    return Relayer(Ledger(node.url, backend.ledger.address), signer)


def challenged(backend, node, **settings):
    """Straight to the chain, by an auditor of a new task's first round."""
    task, participants = joined_task(backend, **settings)
    complete_round(backend, task, participants)
    key = KeyFile.for_new_auditor()
    auditors.grant(backend, task.id, str(key.auditor), deposit=True)
    place = {"task": task.id, "round": 1, "chunk": 0}
    return disputes.challenge_sum(stranger(backend, node), key.signer, **place)


def is_open(backend, challenge):
    return backend.ledger.challenge(challenge.task, challenge.round, challenge.auditor).open


@pytest.mark.parametrize("behaviours", [BEHAVIOURS, *([each] for each in ALONE)], ids="+".join)
def test_a_task_a_challenge_and_an_audit(anvil_url, backend_on, behaviours):
    with Provider(anvil_url, *behaviours) as node:
        backend, key = backend_on(node), KeyFile.for_new_auditor()
        node.pass_blocks(KEPT + 1)
        # Large enough that one transaction cannot open all of a chunk's updates.
        task, participants = joined_task(backend, count=14, model={"hidden": [512, 512]})
        auditors.grant(backend, task.id, str(key.auditor), deposit=True)
        receipts = complete_round(backend, task, participants) + complete_round(
            backend, task, participants
        )
        assert backend.task(task.id).status == TaskStatus.FINISHED

        relayer = stranger(backend, node)
        challenge = disputes.challenge_sum(relayer, key.signer, task=task.id, round=1, chunk=1)
        node.pass_blocks(KEPT + 1)
        node.forget()
        watch(Backend(backend.settings))
        assert not is_open(backend, challenge)

        node.forget()
        ledger = Ledger(node.url, backend.ledger.address)
        task_key = key.task_key(ledger, task.id)
        result = audit(ledger, backend.ipfs, task.id, key=task_key, receipts=receipts)
        assert (result.ok, result.full, result.rounds) == (True, True, 2)
        in_part = [line.split(" in ")[0] for line in result.not_checked if line.startswith("Check")]
        assert in_part == ["Check 7"] * ("pruned_state" in behaviours)
        assert ledger.task(task.id).bond > 0
        assert not rebuild(backend).problems


def test_a_challenge_is_answered_without_redis_and_without_reading_the_past(shared):
    node, backend = shared.node, shared.backend
    node.pass_blocks(500)
    challenge = challenged(backend, node)
    node.pass_blocks(30)
    (listed,) = unanswered(backend)
    made_at = backend.ledger.block(challenge.block).time
    assert (listed.auditor, listed.deadline) == (challenge.auditor, made_at + 14 * DAY)

    restarted = Backend(backend.settings)
    restarted.signals.redis = Redis(port=ports.free_port(), retry=None)
    node.forget()
    watch(restarted)
    assert not is_open(backend, challenge)
    assert node.blocks_searched < 50
    assert unanswered(backend) == []


def test_a_failing_answer_shows_and_goes_on_where_it_was(shared, clock, monkeypatch):
    node, backend = shared.node, shared.backend
    monkeypatch.setattr(challenge_answer, "_OPENING_GAS", 5_000_000)
    challenge = challenged(backend, node)
    node.forget()
    send = "eth_sendRawTransaction"
    node.rule = lambda method, _: method == send and node.asked[send] > 2 and refusal("no room")
    watch(backend)
    node.rule = None

    client = create_app(backend.settings).test_client()
    token = {"Authorization": f"Bearer {backend.settings.metrics_token()}"}
    metrics = client.get("/metrics", headers=token).text
    assert 'fedsense_up{part="watcher"} 0' in metrics
    assert "fedsense_open_challenges 1" in metrics
    assert "fedsense_challenge_seconds_left 1" in metrics
    assert not client.get("/readyz").json["checks"]["watcher"]

    block = backend.ledger.block_number()
    watch(Backend(backend.settings))
    assert not is_open(backend, challenge)
    assert backend.ledger.block_number() == block + 2
    expect_watching(backend)


def test_the_earliest_deadline_is_answered_first(shared):
    node, backend = shared.node, shared.backend
    later, sooner = challenged(backend, node), challenged(backend, node, dispute_window="2d")
    watch(backend)
    upheld = backend.ledger.events(SumUpheld, first_block=sooner.block)
    assert [each.task for each in upheld] == [sooner.task, later.task]


def test_a_halt_is_noticed_and_a_blind_watcher_shows(shared, clock):
    node, backend = shared.node, shared.backend
    task, participants = joined_task(backend)
    extra, _ = participants[0].prepare(model_of(backend, task), 1, rows=7)
    complete_round(backend, task, participants)
    watch(backend)
    receipt = sign_receipt(backend.coordinator, backend.domain, extra, 3)
    disputes.prove_omission(stranger(backend, node), receipt)

    node.rule, clock.ahead = lambda *_: refusal("project ID does not have access"), 3600
    watch(backend)
    node.rule, clock.ahead = None, -3600
    with pytest.raises(UnreachableError, match="does not have access"):
        expect_watching(backend)
    watch(backend)
    assert backend.task(task.id).status == TaskStatus.HALTED
    expect_watching(backend)


def test_an_idle_hour_takes_few_requests(shared, clock):
    node, backend = shared.node, shared.backend
    for _ in range(2):
        joined_task(backend)
    watch(backend)
    health, workers = Health(backend), [backend, Backend(backend.settings)]
    node.forget()
    for clock.ahead in range(0, 3600, 10):
        watch(workers[clock.ahead // 10 % 2])
    assert set(node.asked) == {"eth_call", "web3_clientVersion"}
    assert 20 < node.asked.total() <= 120

    assert health._now()["chain"]
    node.asked.clear()
    assert health._now()["payments"]
    assert not node.asked


def test_a_window_too_short_for_an_answer_is_refused(shared):
    node, backend = shared.node, shared.backend
    task, _ = joined_task(backend)
    terms, small = backend.ledger.publication(task.id).terms, backend.spec(task.id).sizes
    node.chain.call("anvil_mine", hex(12), hex(12))
    hours = terms.model_copy(update={"window": 4 * 3600})

    expect_answerable(backend, hours, small)
    expect_answerable(backend, terms, {"weights": 50_000_000})
    with pytest.raises(BadInputError, match=r"at least \d+m .* 626 transactions of 29 s"):
        expect_answerable(backend, hours, {"weights": 50_000_000})
    careful = Backend(backend.settings.model_copy(update={"confirmations": 64}))
    with pytest.raises(BadInputError, match="dispute_window"):
        expect_answerable(careful, hours, small)
