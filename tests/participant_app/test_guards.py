"""What keeps web pages out of the app, and a hostile platform out of the machine."""

import gzip
import json
import re
import threading
import time
from contextlib import contextmanager

import psutil
import pytest
import requests
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from fedsense.errors import FedsenseError
from fedsense.spec.data import ReadOptions
from fedsense_ops.services.ports import free_port
from fedsense_participant import Participant
from fedsense_participant.jobs.manager import JobManager, Listener
from fedsense_participant.participant import follow_link
from fedsense_participant.storage.progress import State
from fedsense_participant.web.server import serving
from tests.participant_app.stations import Published, eventually, write_station


@pytest.fixture
def app(tmp_path):
    with serving(Participant(tmp_path / "home")) as served:
        yield served


def bare(app, path="/"):
    return app.url(path).partition("?")[0]


def admitted(app):
    """A browser's session, and the fields that any form of the app sends."""
    session = requests.Session()
    token = re.search(r'name="csrf_token" value="(.+?)"', session.get(app.url()).text)[1]
    return session, {"csrf_token": token}


def test_the_app_needs_its_token_and_listens_on_loopback(app):
    own = psutil.Process().net_connections()
    assert {each.laddr.ip for each in own if each.laddr.port == app.port} == {"127.0.0.1"}
    for url in (f"http://127.0.0.1:{app.port}/", bare(app), bare(app, "/key") + "?token=é"):
        assert requests.get(url).status_code == 403
    session, _ = admitted(app)
    page = session.get(bare(app, "/key"))
    assert page.status_code == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    # Other servers on this machine get every cookie whose path they share.
    assert [cookie.path for cookie in session.cookies] == [app.guard.root]

    once = app.guard.address(app.port, "/", app.guard.ticket())
    assert [requests.get(once).status_code for _ in range(2)] == [200, 403]


def test_no_other_page_can_drive_the_app(app):
    session, fields = admitted(app)
    url, payout = bare(app, "/earnings"), {"payout": "0x" + "ab" * 20}
    cookie = {"Cookie": "; ".join(f"{each.name}={each.value}" for each in session.cookies)}
    for headers in (
        {"Host": f"rebound.example:{app.port}"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert requests.post(url, fields | payout, headers=cookie | headers).status_code == 403
    assert session.post(url, payout).status_code == 400
    assert app.context.participant.home.profile.payout is None
    assert requests.post(url, fields | payout, headers=cookie).status_code == 200
    assert app.context.participant.home.profile.payout == payout["payout"]


def test_a_sensor_is_heard_only_while_it_is_on_and_feeds_a_task(app, platform, tmp_path):
    me, port = app.context.participant, free_port()
    session, fields = admitted(app)
    page = session.post(bare(app, "/sensors/push"), fields | {"host": "127.0.0.1", "port": port})
    [sensor] = me.home.sensors.all()
    [url] = sensor.urls()
    assert url in page.text

    data = {"time": "time", "features": ["phone.x"], "target": "phone.x"}
    settings = {"rounds": 1, "data": data | {"ranges": {"phone.x": [0, 7]}}}
    task = Published(platform.settings, None, **settings)
    folder = me.enrol(follow_link(task.url), sensor.readings, ReadOptions())
    eventually(lambda: folder.progress().state == State.SITTING_OUT)
    start = time.time_ns()
    rows = [{"name": "phone", "time": start + at * 10**9, "x": at % 7} for at in range(100)]
    assert requests.post(url, json={"payload": rows}).ok
    eventually(lambda: folder.progress().state == State.OVER)
    assert [receipt.submission.rows for receipt in folder.receipts.all()] == [99]

    session.post(bare(app, "/sensors/push/off"), fields)
    with pytest.raises(requests.ConnectionError):
        requests.post(url, json={"payload": rows})


class Meddler:
    """Stands before a real platform, and lets a test change its answers."""

    def __init__(self, upstream):
        self.upstream, self.paths, self.impatient = upstream, [], False
        self.change = lambda request, answer: answer

    @Request.application
    def __call__(self, request):
        self.paths.append(request.path)
        headers = {name: value for name, value in request.headers if name != "Host"}
        url = self.upstream + request.full_path
        if self.impatient:
            url = re.sub(r"wait=[\d.]+", "wait=0", url)
        real = requests.request(request.method, url, headers=headers, data=request.get_data())
        answer = self.change(request, real.content)
        return answer if isinstance(answer, Response) else Response(answer, real.status_code)


@contextmanager
def meddled(platform, tmp_path, **changes):
    task, meddler = Published(platform.settings, tmp_path, **changes), Meddler(platform.url)
    server = make_server("127.0.0.1", 0, meddler, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    meddler.url = task.url.replace(platform.url, f"http://127.0.0.1:{server.port}")
    try:
        yield meddler
    finally:
        server.shutdown()
        task.stop()


def endless():
    return iter(lambda: b" " * (1 << 20), None)


def rpc_result(request, answer, method, change):
    """The answer, with `change` applied if it is the result of this method."""
    if request.path != "/rpc" or f'"{method}"'.encode() not in request.get_data():
        return answer
    parsed = json.loads(answer)
    return json.dumps(parsed | {"result": change(parsed["result"])})


def test_a_platforms_lies_about_an_offer_are_refused(platform, tmp_path):
    def at(prefix, make):
        return lambda request, answer: make(answer) if request.path.startswith(prefix) else answer

    def emptied(block):
        return block | {"transactions": []}

    bomb = gzip.compress(bytes(10**7)) * 1000
    away = {"Location": f"{platform.url}/rpc"}
    lies = [
        (at("/rpc", lambda _: Response(endless())), "sent more than"),
        (at("/api", lambda _: Response(endless())), "sent more than"),
        (at("/api", lambda _: Response(endless(), 307, away)), "sent more than"),
        (at("/rpc", lambda _: Response("", 307, away)), "out of reach"),
        (at("/ipfs", lambda spec: spec.replace(b"Street", b"Garden")), "other bytes"),
        (lambda *asked: rpc_result(*asked, "eth_getCode", lambda _: "0x00"), "not the one"),
        (lambda *asked: rpc_result(*asked, "eth_getBlockByNumber", emptied), "not the one"),
        (at("/ipfs", lambda _: Response(bomb, headers={"Content-Encoding": "gzip"})), "sent more"),
        (at("/api", lambda _: Response(r'{"error": "a\u001b[2Jb"}', 400)), r"^a \[2Jb$"),
        (at("/api", lambda _: Response("[" * 100_000)), "Invalid JSON"),
        (lambda *asked: rpc_result(*asked, "eth_getLogs", lambda _: [7]), "as a chain does"),
    ]
    with meddled(platform, tmp_path) as meddler:
        for lie, message in lies:
            meddler.change = lie
            with pytest.raises(FedsenseError, match=message):
                follow_link(meddler.url)


def test_a_platform_that_answers_at_once_keeps_no_core_busy(platform, tmp_path):
    me = Participant(tmp_path / "home")
    with meddled(platform, tmp_path, min_participants=2) as meddler:
        me.enrol(follow_link(meddler.url), write_station(tmp_path / "own.csv"), ReadOptions())
        meddler.impatient = True
        with JobManager(me.home):
            eventually(lambda: meddler.paths[-1].endswith("/turn"))
            time.sleep(1.5)
    assert 1 < sum(path.endswith("/turn") for path in meddler.paths) < 10


def test_a_forged_receipt_stops_the_agent(platform, tmp_path):
    def renumber(request, answer):
        return answer.replace(b'"number":0', b'"number":1') if "updates" in request.path else answer

    me = Participant(tmp_path / "home")
    with meddled(platform, tmp_path) as meddler:
        folder = me.enrol(
            follow_link(meddler.url), write_station(tmp_path / "a.csv"), ReadOptions()
        )
        meddler.change = renumber
        with pytest.raises(FedsenseError, match="receipt for round 1 is not valid"):
            me.take_part(folder)
    assert len(folder.receipts) == 0


def test_a_rewritten_chain_is_noticed_unasked(platform, tmp_path):
    class Owner(Listener):
        alerts = []

        def alert(self, folder, message):
            self.alerts.append(message)

    me = Participant(tmp_path / "home")
    with meddled(platform, tmp_path, rounds=1) as meddler:
        folder = me.enrol(
            follow_link(meddler.url), write_station(tmp_path / "a.csv"), ReadOptions()
        )
        me.take_part(folder)
        assert me.status(folder)["verified"] == 1

        def rewritten(request, answer):
            other_hash = {"hash": "0x" + "11" * 32}
            answer = rpc_result(request, answer, "eth_getBlockByNumber", lambda it: it | other_hash)
            return rpc_result(request, answer, "eth_getLogs", lambda logs: [])

        meddler.change = rewritten
        with JobManager(me.home, listener=Owner()):
            assert "The chain was rewritten" in eventually(lambda: Owner.alerts)[0]
