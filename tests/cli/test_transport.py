"""What the client makes of odd servers and settings."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from werkzeug import Response

from fedsense.errors import BadInputError, UnreachableError
from fedsense_client.links import Link
from fedsense_client.transport import Transport
from tests.chain.conftest import closed_port, serve

__all__ = ["closed_port", "serve"]

ANSWERS = {
    "/packed": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"a" * 1000)),
    "/cut": (200, {"Content-Length": "10"}, b"short"),
    "/moved": (302, {"Location": "/packed"}, b""),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        echo = 200, {}, self.headers.get("Authorization", "").encode()
        status, headers, body = ANSWERS.get(self.path, echo)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def link():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Link(f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_a_packed_answer_is_bounded_by_its_unpacked_size(link):
    assert Transport(link).fetch("GET", "/packed", 1000) == b"a" * 1000
    with pytest.raises(BadInputError, match="more than the 999 bytes"):
        Transport(link).fetch("GET", "/packed", 999)


@pytest.mark.parametrize("path", ["/cut", "/moved"])
def test_a_cut_answer_or_a_redirection_is_worth_another_try(link, path):
    with pytest.raises(UnreachableError):
        Transport(link).fetch("GET", path)


def test_a_token_loses_its_line_end_and_is_never_quoted(link):
    assert Transport(link, "secret\r\n").fetch("GET", "/") == b"Bearer secret"
    with pytest.raises(UnreachableError) as raised:
        Transport(link, "secret\nmore").fetch("GET", "/")
    assert "secret" not in str(raised.value)


def test_an_impossible_address_is_out_of_reach():
    with pytest.raises(UnreachableError):
        Transport(Link("http://127.0.0.1:99999")).fetch("GET", "/")


def test_with_patience_only_a_read_is_repeated_once_it_may_have_arrived(serve):
    asked = []

    def recovering(environ, start):
        asked.append(environ["REQUEST_METHOD"])
        return Response("ok", 200 if len(asked) == 4 else 503)(environ, start)

    http = Transport(Link(serve(recovering)))
    http.patience = 60
    with pytest.raises(UnreachableError):
        http.fetch("POST", "/top-up")
    assert http.fetch("GET", "/") == b"ok"
    assert asked == ["POST", "GET", "GET", "GET"]


def test_patience_covers_a_refused_connection_and_has_an_end(closed_port, caplog):
    http = Transport(Link(f"http://127.0.0.1:{closed_port}"))
    http.patience = 0.2
    with pytest.raises(UnreachableError, match="cannot reach"):
        http.fetch("POST", "/top-up")
    assert caplog.text.count("Waiting for the platform") == 1
