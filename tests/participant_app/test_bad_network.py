"""Agents behind a link that delays and cuts what passes, to the real platform."""

import random
import secrets
import select
import socket
import socketserver
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from fedsense.api import TaskStatus
from fedsense.errors import UnreachableError
from fedsense_client import Link, Platform
from fedsense_ops.operators import acting_as
from fedsense_participant.agent import Agent
from fedsense_participant.offer import read_offer
from fedsense_participant.receipts import ReceiptBook
from tests.platform.participants import ScriptedParticipant, draft


@contextmanager
def relay(port, passing):
    """The URL of a link to `port`. It cuts a connection where `passing` shortens a piece."""

    class Connection(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as platform:
                while True:
                    source = select.select([self.request, platform], [], [])[0][0]
                    piece, is_answer = source.recv(1 << 16), source is platform
                    passed = piece and passing(piece, is_answer)
                    (self.request if is_answer else platform).sendall(passed)
                    if not piece or passed != piece:
                        return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connection) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_an_answer_cut_at_any_byte_of_its_head_is_an_outage(platform):
    for length in range(200):

        def passing(piece, is_answer, length=length):
            return piece[: min(length, len(piece) - 1)] if is_answer else piece

        with relay(platform.settings.web_port, passing) as url, pytest.raises(UnreachableError):
            Platform(url).tasks()


def test_a_slow_and_dropping_link_loses_and_doubles_no_update(platform, tmp_path):
    rng, cuts = random.Random(1), []

    def passing(piece, is_answer):
        time.sleep(rng.uniform(0, 0.05))
        if rng.random() < 0.12:
            cuts.append("answer" if is_answer else "request")
            return piece[: rng.randrange(len(piece))]
        return piece

    with (
        acting_as(platform.settings, secrets.token_hex(4)) as operator,
        relay(platform.settings.web_port, passing) as url,
        ThreadPoolExecutor(3) as pool,
    ):
        task = operator.publish(draft(open=True, rounds=4, min_participants=3)).id
        offer = read_offer(operator, task)
        participants = [
            ScriptedParticipant(number, task, offer.spec, offer.domain) for number in range(3)
        ]
        books = [
            ReceiptBook(tmp_path / participant.address, offer.domain)
            for participant in participants
        ]
        agents = [
            Agent(Platform(Link(url, task)), offer, participant.signer, participant.learner, book)
            for participant, book in zip(participants, books, strict=True)
        ]
        try:
            assert set(pool.map(Agent.run, agents, timeout=120)) == {TaskStatus.FINISHED}
        finally:
            for agent in agents:
                agent.stop()

    assert set(cuts) == {"answer", "request"}
    assert [each.updates for each in Platform(platform.url).rounds(task)] == [3] * 4
    assert [len(book) for book in books] == [4] * 3
