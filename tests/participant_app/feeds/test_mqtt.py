"""Against a real Mosquitto, on loopback."""

import getpass
import json
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from paho.mqtt import publish

from fedsense_ops.services.process import Process, eventually
from fedsense_ops.services.programs import conda_prefix
from fedsense_ops.services.service import Command
from fedsense_participant.feeds import MqttSettings, open_feed
from tests.core.data.reading import read, task

LOGIN = {"username": "sensor", "password": "open sesame"}


def program(name):
    found = shutil.which(name) or next(conda_prefix("mosquitto==2.0.20").glob(f"*bin/{name}"))
    return Path(found)


class Broker:
    def __init__(self, folder):
        self.folder = folder
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        passwords = folder / "passwords"
        subprocess.run(
            [program("mosquitto_passwd"), "-c", "-b", passwords, *LOGIN.values()], check=True
        )
        (folder / "mosquitto.conf").write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {passwords}\nuser {getpass.getuser()}\n"
        )

    def start(self):
        command = Command([program("mosquitto"), "-c", self.folder / "mosquitto.conf"])
        self.process = Process("mosquitto", command, self.folder)
        self.process.wait_until(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def publish(self, *messages, retain=False):
        listed = [
            (topic, json.dumps(body) if isinstance(body, dict) else body, 1, retain)
            for topic, body in messages
        ]
        publish.multiple(listed, "127.0.0.1", self.port, auth=dict(LOGIN))

    def feed(self, topic, folder, **changes):
        settings = MqttSettings(host="127.0.0.1", port=self.port, topic=topic, **LOGIN | changes)
        return open_feed(settings, folder)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("mosquitto"))
    broker.start()
    yield broker
    broker.process.stop()


def stored(feed):
    lines = [line for day in sorted(feed.path.iterdir()) for line in day.read_text().splitlines()]
    return [{k: v for k, v in json.loads(line).items() if k != "time"} for line in lines]


TASMOTA = {
    "Time": "2024-01-30T22:00:00",
    "AM2301": {"Temperature": 68.0, "Humidity": 40},
    "ENERGY": {"TotalStartTime": "2023-01-01T00:00:00", "Power": [5, 7]},
    "TempUnit": "F",
}
TASMOTA_ROW = {
    "AM2301.Temperature (F)": 68,
    "AM2301.Humidity": 40,
    "ENERGY.Power.1": 5,
    "ENERGY.Power.2": 7,
}
ZIGBEE = {"temperature": 21.5, "contact": True, "voltage": None, "last_seen": 1706652000000}


@pytest.mark.parametrize(
    ("topic", "messages", "rows"),
    [
        ("home/power", [("home/power", "nan"), ("home/power", " 1.5\n")], [{"power": 1.5}]),
        ("tele/plug/SENSOR", [("tele/plug/SENSOR", TASMOTA)], [TASMOTA_ROW]),
        (
            "node/+/+/state",
            [("node/sensor/co2/state", "612"), ("node/switch/fan/state", "ON")],
            [{"sensor.co2": 612}, {"switch.fan": "ON"}],
        ),
        (
            "zigbee2mqtt/#",
            [("zigbee2mqtt/bridge/info", {"version": 2}), ("zigbee2mqtt/hall", ZIGBEE)],
            [{"hall.temperature": 21.5, "hall.contact": 1}],
        ),
        ("noisy", [("noisy", b"\xff"), ("noisy", "{"), ("noisy", {"a": 1})], [{"a": 1}]),
    ],
)
def test_common_payloads_become_rows(broker, tmp_path, topic, messages, rows):
    with broker.feed(topic, tmp_path) as feed:
        assert eventually(lambda: feed.status.connected, 30)
        broker.publish(*messages)
        assert eventually(lambda: feed.status.rows >= len(rows), 30)
    assert stored(feed) == rows


def test_it_outlasts_a_restart_of_the_broker_and_skips_old_news(broker, tmp_path):
    broker.publish(("meter/power", "99"), retain=True)
    with broker.feed("meter/power", tmp_path) as feed:
        assert eventually(lambda: feed.status.connected, 30)
        broker.publish(("meter/power", "1"))
        assert eventually(lambda: feed.status.rows, 30)
        broker.process.stop()
        assert eventually(lambda: not feed.status.connected, 30)
        broker.start()
        assert eventually(lambda: feed.status.connected, 30)
        broker.publish(("meter/power", "2"))
        assert eventually(lambda: feed.status.rows >= 2, 30)
    assert [value for _, value in read(feed.path, task(), growing=True)] == [1, 2]


def test_a_wrong_password_is_named(broker, tmp_path):
    with broker.feed("a", tmp_path, password="wrong") as feed:
        assert eventually(lambda: feed.status.problem, 30)
        assert "refused the connection: Not authorized" in feed.status.problem
