"""Slow and greedy clients, against a web server of the test's own with short limits."""

import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from select import select

import pytest
import requests

from fedsense_ops.services import ports
from fedsense_ops.services.process import eventually
from fedsense_ops.services.web import is_ready
from fedsense_ops.web import tls
from fedsense_platform.settings import LOOPBACK, Settings

MOST = 20
SERVER = """
from flask import Flask, request
from fedsense_ops.web.server import Settings, WebServer
import time

app = Flask("mock")
app.config["MAX_CONTENT_LENGTH"] = 10**7
app.add_url_rule("/healthz", "alive", lambda: "ok")
app.add_url_rule("/count", "count", lambda: str(len(request.get_data())), methods=["POST"])
app.add_url_rule("/large", "large", lambda: bytes(30_000_000))
app.add_url_rule("/poll", "poll", lambda: time.sleep(2.5) or "news")
create = lambda: app
WebServer(Settings.load(), "__main__:create").run()
"""
UPLOAD = b"POST /count HTTP/1.1\r\nHost: a\r\nContent-Length: 600000\r\n\r\n"


def get(path, headers=b""):
    return b"GET %s HTTP/1.1\r\nHost: a\r\n%s\r\n" % (path, headers)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("paced")
    public = tls.public_settings(home, f"https://{LOOPBACK}:{ports.free_port()}", None, None)
    settings = Settings.remember(
        home, web_port=ports.free_port(), **public | {"tls_host": LOOPBACK}
    )
    limits = {"STALL_SECONDS": 1, "SECONDS_PER_MEGABYTE": 1, "CONNECTIONS_PER_ADDRESS": MOST}
    env = {f"FEDSENSE_MAX_{name}": str(value) for name, value in limits.items()}
    env["FEDSENSE_HOME"] = str(home)
    with subprocess.Popen([sys.executable, "-c", SERVER], env=os.environ | env) as process:
        try:
            assert eventually(lambda: is_ready(settings), 60)
            yield settings
        finally:
            process.terminate()


@pytest.fixture
def connect(server):
    """`connect(first bytes)` is a socket that stays open until the test ends."""
    trusting = ssl.create_default_context(cafile=server.tls_cert)
    with ExitStack() as stack:

        def opened(sent=b"", *, port=server.web_port, source=LOOPBACK, secure=False):
            address = (LOOPBACK, server.tls_port if secure else port)
            sock = socket.create_connection(address, 15, (source, 0))
            sock = trusting.wrap_socket(sock, server_hostname=LOOPBACK) if secure else sock
            stack.enter_context(sock).sendall(sent)
            return sock

        yield opened


def answer(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response.status, response.read()


def is_cut(sock):
    with suppress(ConnectionError, ssl.SSLError):
        return sock.recv(1) == b""
    return True


def test_silence_is_cut_off_at_every_stage_but_a_long_poll_is_not(server, connect):
    poll = connect(get(b"/poll"))
    stalled = [connect(b"GET /healthz HT"), connect(UPLOAD), connect(UPLOAD + bytes(500_000))]
    secure, handshake = connect(UPLOAD, secure=True), connect(b"\x16\x03", port=server.tls_port)
    reader = connect(get(b"/large"))

    for status, body in map(answer, stalled):
        assert status == 408
        assert "FEDSENSE_MAX_STALL_SECONDS" in json.loads(body)["error"]
    with suppress(ConnectionError, ssl.SSLError):
        assert answer(secure)[0] == 408
    assert is_cut(secure)
    select([handshake], [], [], 15)
    with suppress(ConnectionError):
        handshake.recv(100)  # perhaps an alert
    assert is_cut(handshake)
    assert answer(poll) == (200, b"news")
    time.sleep(1.5)
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        answer(reader)


def test_a_trickle_is_cut_off_and_a_steady_upload_is_not(connect):
    trickle, steady = connect(UPLOAD), connect()
    steady.sendall(b"POST /count HTTP/1.1\r\nHost: a\r\nContent-Length: 3600000\r\n\r\n")
    for _ in range(12):
        steady.sendall(bytes(300_000))
        with suppress(ConnectionError):
            trickle.sendall(b"x")
        time.sleep(0.2)

    assert answer(trickle)[0] == 408
    assert answer(steady) == (200, b"3600000")


@pytest.mark.skipif(sys.platform != "linux", reason="it takes a second loopback address")
def test_an_address_at_its_limit_leaves_room_for_others_and_gets_its_own_back(connect):
    polls = [connect(get(b"/poll"), source="127.0.0.2") for _ in range(MOST)]

    assert is_cut(connect(source="127.0.0.2"))
    assert answer(connect(get(b"/healthz"))) == (200, b"ok")
    assert {answer(each) for each in polls} == {(200, b"news")}
    for each in polls:
        each.close()
    assert eventually(lambda: not select([connect(source="127.0.0.2")], [], [], 0.2)[0], 10)


def test_clients_that_never_hang_up_do_not_stop_the_server(server, connect):
    """Left to itself, gunicorn waits 2 s for each of them, and serves nobody meanwhile."""
    lingering = [connect(get(b"/healthz", b"Connection: close\r\n")) for _ in range(12)]

    assert {answer(each) for each in lingering} == {(200, b"ok")}
    assert requests.get(f"{server.local_url}/healthz", timeout=10).ok
