"""Peers over HTTP, with the real platform."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import requests

from fedsense.api import TaskStatus
from fedsense.errors import ForbiddenError, NotFoundError, RemovedError
from fedsense.export import load
from fedsense.learner import Learner
from fedsense.spec.published import Spec
from fedsense.spec.seeds import derive
from fedsense.task.draft import draft_task
from fedsense.topologies.coalitions.anchors import Card, SigningScope, Statement
from fedsense.topologies.coalitions.gossip import Message
from fedsense.topologies.coalitions.grid import Profile
from fedsense.wire.encryption import SealingKey
from fedsense.wire.signatures import Signer
from fedsense_cli.audits import audit_at_home
from fedsense_client import Link, Platform
from fedsense_node.peer.exchange import Exchange
from fedsense_node.peer.peer import Peer, PeerSettings
from fedsense_node.peer.store import PeerStore
from fedsense_ops.operators import acting_as
from fedsense_participant.http_server import serve
from fedsense_participant.offer import read_offer
from fedsense_participant.receipts import ReceiptBook
from tests.node.homes import examples, task_settings, write_home
from tests.participant_app.stations import eventually
from tests.participant_app.test_bad_network import relay


class PeerTask:
    """A task, and peers of it that run on threads."""

    def __init__(self, operator, folder, stack, **changes):
        self.operator, self.folder, self.stack = operator, folder, stack
        self.task = operator.publish(draft_task(task_settings(**changes), examples(99), 1)).id
        self.invitation = operator.invite(self.task, uses=4).url
        self.offer = read_offer(operator, self.task)
        # Training is seeded by the key, and so are the verdicts.
        self.signers = [Signer(derive("peer", at)) for at in range(4)]
        self.pool = stack.enter_context(ThreadPoolExecutor(8))

    def start(self, number, url=None, before_round=lambda number: None):
        signer, spec, link = self.signers[number], self.offer.spec, Link.parse(self.invitation)
        learner = Learner(spec, examples(number), signer.address)
        learner.hooks.append(lambda training: before_round(training.round))
        peer = Peer(
            Platform(Link(url or link.platform, self.task)),
            self.offer,
            signer,
            learner,
            ReceiptBook(self.folder / f"receipts-{number}", self.offer.domain),
            folder=self.folder / str(number),
            settings=PeerSettings(east=10 * number, north=0),
            examples=examples(number),
        )
        self.stack.callback(peer.stop)
        return peer, self.pool.submit(peer.run, link.invitation)

    def queued(self, number, round_number):
        return PeerStore(self.folder / str(number), self.offer.spec.sizes).queued(round_number)


@pytest.fixture
def publish(platform, tmp_path):
    with acting_as(platform.settings, secrets.token_hex(4)) as operator, ExitStack() as stack:
        yield lambda **changes: PeerTask(operator, tmp_path, stack, **changes)


def test_peers_train_to_the_end_without_the_platform_and_are_paid_when_it_returns(
    platform, publish
):
    peers, down, all_know = publish(), threading.Event(), threading.Barrier(4)

    def before_round(number):
        if number == 2:
            all_know.wait(60)
            down.set()

    with relay(platform.settings.web_port, lambda piece, _: b"" if down.is_set() else piece) as url:
        runs = [peers.start(number, url, before_round)[1] for number in range(4)]
        eventually(lambda: all(peers.queued(number, 5) for number in range(4)))
        assert peers.operator.task(peers.task).completed == 1
        down.clear()
        assert {run.result(90) for run in runs} == {TaskStatus.FINISHED}

    assert all(len(peers.queued(number, 5).heard) == 3 for number in range(4))
    assert [each.accepted for each in peers.operator.rounds(peers.task)] == [4] * 5
    assert audit_at_home(platform.settings, peers.task) == "pass"
    page = requests.get(f"{platform.url}/explorer/tasks/{peers.task}").text
    assert (page.count("<circle"), page.count("<line class")) == (4, 6)
    with pytest.raises(NotFoundError, match="each peer keeps its own"):
        peers.operator.export(peers.task)


def test_the_others_go_on_when_a_peer_stops_and_it_catches_up(platform, publish, cli, tmp_path):
    """One of the others is the command, as a user types it."""
    peers = publish(rounds=12, topology={"name": "coalitions", "patience": 2})
    lost, back = threading.Event(), threading.Event()
    typed = [peers.invitation, "--data", write_home(tmp_path / "home.csv", 3), "--json"]
    typed += ["--home", tmp_path / "home"]
    command = peers.pool.submit(cli, "peer", *typed, "--at", 30, 0, "--export", tmp_path / "own")

    def until_it_is_back(number):
        assert number != 9 or back.wait(60)

    runs = [peers.start(number, before_round=until_it_is_back)[1] for number in (1, 2)]
    peer, run = peers.start(0, before_round=lambda number: number == 3 and lost.wait(60))
    eventually(lambda: peers.queued(0, 2))
    peer.stop()
    lost.set()
    run.result(60)
    assert len(eventually(lambda: peers.queued(1, 8)).heard) == 2
    runs.append(peers.start(0, before_round=lambda number: number > 3 and back.set())[1])

    assert {run.result(90) for run in runs} == {TaskStatus.FINISHED}
    assert peers.queued(0, 5) is None
    assert len(peers.queued(1, 12).heard) == 3
    typed_result = command.result(90)
    assert typed_result.status == 0, typed_result.stderr
    assert typed_result.json["earned"] > 0
    assert "typical day" in typed_result.stderr
    assert "stand alone and earn no more" in " ".join(typed_result.stderr.split())
    assert len(load(tmp_path / "own.safetensors").predict(tmp_path / "home.csv")) > 300
    assert "fedsense peer" in cli("join", *typed, "--headless").json["error"]


def test_a_removed_peer_stops_and_its_neighbours_go_on_without_it(platform, publish):
    peers = publish(rounds=4, topology={"name": "coalitions", "patience": 2})
    removed = threading.Event()
    _, its_run = peers.start(0, before_round=lambda number: number == 3 and removed.wait(60))
    others = [peers.start(number) for number in (1, 2, 3)]
    eventually(lambda: peers.operator.task(peers.task).completed == 2)

    peers.operator.remove(peers.task, peers.signers[0].address)
    removed.set()

    with pytest.raises(RemovedError):
        its_run.result(60)
    assert {run.result(90) for _, run in others} == {TaskStatus.FINISHED}
    assert all(peers.signers[0].address in peer._exchange.removed for peer, _ in others)
    assert [each.accepted for each in peers.operator.rounds(peers.task)] == [4, 4, 3, 3]
    assert audit_at_home(platform.settings, peers.task) == "pass"


def test_only_a_neighbour_is_answered_and_only_its_signed_model_is_heard():
    draft = draft_task(task_settings(), examples(0), 1)
    spec = Spec(
        **dict(draft.definition), task_key="0" * 64, initial_model=draft.model.cid, reference=None
    )
    signers, keys = [Signer.generate() for _ in range(3)], [SealingKey.generate()] * 3
    host, friend, stranger = (Exchange(spec, *own, 5) for own in zip(signers, keys, strict=True))
    profile, address = Profile.of(examples(0), 0, 0), signers[0].address

    def offer(number, signer, content):
        statement = Statement.of(signer, SigningScope(spec), number, content)
        host.offer(number, Message(statement.model_copy(update={"author": address}), draft.model))

    with serve(host.app, "127.0.0.1", 0) as port:
        card = Card(url=f"http://127.0.0.1:{port}", key=keys[0].public_key, profile=profile)
        host.meet({signers[1].address: card})
        friend.meet({address: card})
        stranger.meet({address: card})
        offer(2, signers[0], draft.model.content)
        offer(3, signers[2], draft.model.content)
        offer(4, signers[0], b"another model")

        assert friend.gather(2).heard[address].model.cid == draft.model.cid
        assert friend.gather(3).heard == friend.gather(4).heard == {}
        with pytest.raises(ForbiddenError):
            stranger._ask(address, 2, wait=False)
        assert requests.post(f"{card.url}/peer/v1/model", b"{").status_code == 400

        host.removed = {signers[1].address}
        assert friend.gather(2).heard == {}
        host.removed, friend.removed = (), {address}
        assert friend.gather(2).heard == {}
        friend.removed = ()
        assert address in friend.gather(2).heard
