import json
import time
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

import pytest

from fedsense.data.loading import load_inputs
from fedsense.data.questions import AmbiguousInputError
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.spec.data import ReadOptions
from fedsense_ops.services.service import direct_session
from fedsense_participant.feeds import PushSettings, has_rows, live, open_feed
from fedsense_participant.feeds.day_files import DayFiles
from fedsense_participant.feeds.payloads import Row
from tests.core.data.reading import read, task


def airrohr(fine, chip="1234567"):
    values = {"SDS_P1": "9.10", "SDS_P2": fine, "BME280_pressure": "100850.00", "samples": "50"}
    listed = [{"value_type": name, "value": value} for name, value in values.items()]
    return {"esp8266id": chip, "software_version": "NRZ-2024-135", "sensordatavalues": listed}


def sensor_logger(*payload):
    return {"messageId": 1, "sessionId": "s", "deviceId": "phone", "payload": payload}


@pytest.fixture
def feed(tmp_path):
    with open_feed(PushSettings(host="127.0.0.1", port=0), tmp_path / "pushed") as started:
        yield started


def post(feed, body=None, path=None, **request):
    url = feed.urls()[0] if path is None else f"http://127.0.0.1:{feed.port}{path}"
    with direct_session() as session:
        return session.post(url, json=body, timeout=30, **request)


def test_a_dust_sensor_may_give_its_token_in_any_of_three_ways(feed):
    token = feed.settings.token
    answers = [
        post(feed, airrohr("1.50")),
        post(feed, airrohr("2.50"), "/data.php", auth=("anyone", token)),
        post(feed, airrohr("3.50"), "/data", headers={"Authorization": f"Bearer {token}"}),
    ]
    assert [answer.status_code for answer in answers] == [200] * 3
    assert read(feed.path, task("P2", time=())) == [1.5, 2.5, 3.5]
    in_hpa = task("pressure", units={"pressure": "hPa"})
    assert read(feed.path, in_hpa, columns={"pressure": "BME280_pressure"})[0][1] == 1008.5
    assert feed.status.rows == 3


def test_a_phones_sensors_become_windows(feed):
    start = (time.time_ns() // 10**9 - 60) * 10**9
    entries = [
        {"name": name, "time": start + n * 10**7, "accuracy": 3, "values": {"x": n * sign, "y": 0}}
        for name, sign in (("gravity", 1), ("gyroscope", -1))
        for n in range(20)
    ]
    assert post(feed, sensor_logger({"name": "test", "time": 1, "values": []})).ok
    assert not has_rows(feed.path)
    assert post(feed, sensor_logger(*entries)).ok

    data = task("gravity.x", features=["gravity.x", "gyroscope.x"], step="20ms", window=4)
    examples = load_inputs(feed.path, data, live(ReadOptions()))
    assert len(examples) == 7
    assert examples.inputs()[0, :2].tolist() == [[0.5, -0.5], [2.5, -2.5]]


def test_two_sensors_are_not_mixed_unasked(feed):
    for number in range(12):
        post(feed, airrohr(str(number), chip=f"chip{number % 2}"))
    with pytest.raises(AmbiguousInputError, match=r"where\.device"):
        read(feed.path, task("P2"))


def test_nothing_is_kept_without_the_token_or_given_out_with_it(feed):
    for request in ({}, {"auth": ("me", "wrong")}, {"headers": {"Authorization": "Bearer é"}}):
        assert post(feed, airrohr("1"), "/push/wrong", **request).status_code == 401
    assert not has_rows(feed.path)
    assert "token is missing or wrong" in feed.status.problem
    with direct_session() as session:
        assert session.get(feed.urls()[0], timeout=30).status_code == 501


def test_bad_messages_are_explained_and_the_next_is_taken(feed):
    for body, cause in [
        (b"{", "whole JSON"),
        (b"[" * 100_000, "whole JSON"),
        (b'{"temperature": 3}', "sensordatavalues"),
        (b'{"sensordatavalues": [1]}', "lacks its name"),
        (json.dumps(sensor_logger({"name": "a", "time": 5, "values": {"x": 1}})), "1970-01-01"),
        (
            json.dumps(sensor_logger({"name": "a", "time": time.time_ns(), "values": [0] * 501})),
            "500 columns",
        ),
    ]:
        answer = post(feed, data=body)
        assert (answer.status_code, cause in answer.text) == (400, True), answer.text
    assert not has_rows(feed.path)
    assert post(feed, airrohr("1")).ok
    assert feed.status.problem is None


def test_a_large_message_is_refused_before_it_is_sent(feed):
    connection = HTTPConnection("127.0.0.1", feed.port, timeout=30)
    connection.request("POST", f"/{feed.settings.token}", headers={"Content-Length": "4000001"})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_port_in_use_is_named_and_free_after_a_stop(feed, tmp_path):
    second = open_feed(PushSettings(host="127.0.0.1", port=feed.port), tmp_path / "second")
    with pytest.raises(BadInputError, match=f"cannot listen.*{feed.port}"):
        second.start()
    feed.stop()
    with second:
        assert post(second, airrohr("1")).ok


def test_days_survive_a_torn_write_and_stop_at_the_readers_limit(tmp_path, monkeypatch):
    times = [datetime(2024, 1, 30, 22, tzinfo=UTC) + timedelta(hours=n) for n in range(4)]
    rows = [Row(at, {"power": float(n)}) for n, at in enumerate(times)]
    DayFiles(tmp_path).append(rows[:3])
    with (tmp_path / "2024-01-31.jsonl").open("a") as file:
        file.write('{"time": "2024-01-31T00:30:00.000000+00:00", "power": 9')
    assert [value for _, value in read(tmp_path, growing=True)] == [0, 1, 2]

    days = DayFiles(tmp_path)
    days.append(rows[3:])
    assert [value for _, value in read(tmp_path)] == [0, 1, 2, 3]
    monkeypatch.setattr(LIMITS, "data_bytes", 260)
    with pytest.raises(BadInputError, match="limit on data bytes"):
        days.append(rows[3:])
    (tmp_path / "2024-01-30.jsonl").unlink()
    days.append(rows[3:])
