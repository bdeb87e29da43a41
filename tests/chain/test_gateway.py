import itertools
import threading

import pytest
from werkzeug import Response

from fedsense.errors import UnreachableError
from fedsense.wire.cid import cid_of
from fedsense_chain.content import Gateway
from fedsense_chain.errors import UnavailableError

CONTENT = b"a report"
CID = cid_of(CONTENT)


def test_content_is_read_by_cid(serve):
    lacking = Response('{"error": "no such object"}', 404, mimetype="application/json")

    def app(environ, start):
        found = environ["PATH_INFO"] == f"/ipfs/{CID}"
        return (Response(CONTENT) if found else lacking)(environ, start)

    gateway = Gateway(serve(app) + "/")
    assert gateway.get(CID, len(CONTENT)) == CONTENT
    with pytest.raises(UnavailableError, match="HTTP 404"):
        gateway.get(cid_of(b"another"), 100)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (Response(b"a forgery"), "do not match"),
        (Response(itertools.repeat(bytes(4096))), "larger than"),
    ],
)
def test_a_gateway_is_not_trusted(serve, response, message):
    with pytest.raises(UnavailableError, match=message):
        Gateway(serve(response)).get(CID, 100)


@pytest.mark.parametrize("status", [400, 403, 404, 408, 410, 429, 500, 502, 503, 504, 524])
def test_a_gateway_that_fails_says_nothing_of_the_content(serve, status):
    with pytest.raises(UnreachableError, match=f"HTTP {status}"):
        Gateway(serve(Response("sorry", status))).get(CID, 100)


def test_a_reply_that_breaks_off_is_not_wrong_bytes(serve):
    cut = Response(iter([CONTENT[:3]]), headers={"Content-Length": len(CONTENT)})
    with pytest.raises(UnreachableError):
        Gateway(serve(cut), timeout=0.5).get(CID, 100)


def test_no_redirection_leads_to_another_server(serve):
    asked = []
    other = serve(lambda environ, start: asked.append(1) or Response(CONTENT)(environ, start))
    moved = Response(status=302, headers={"Location": f"{other}/ipfs/{CID}"})
    with pytest.raises(UnreachableError, match=f"HTTP 302, to '{other}"):
        Gateway(serve(moved)).get(CID, 100)
    assert not asked


@pytest.mark.parametrize("piece", [b"", b"x"], ids=["stalled", "trickling"])
def test_a_slow_gateway_is_given_up_on(serve, piece):
    over = threading.Event()

    def body():
        yield b"x"
        while not over.wait(0.02):
            yield piece

    url = serve(Response(body(), headers={"Content-Length": "1000000"}))
    try:
        with pytest.raises(UnreachableError, match="in time"):
            Gateway(url, timeout=0.2).get(CID, 10**6)
    finally:
        over.set()


def test_a_dead_gateway_is_out_of_reach(closed_port):
    with pytest.raises(UnreachableError, match="out of reach"):
        Gateway(f"http://127.0.0.1:{closed_port}").get(CID, 100)
