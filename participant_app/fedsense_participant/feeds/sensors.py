"""A home's live sensors: feeds that its owner has enabled, each filling a folder of readings.

A feed belongs to no task. Any may read its folder, and pausing one loses no readings.
"""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from time import monotonic
from typing import Literal

from filelock import BaseFileLock
from pydantic import Field

from fedsense.errors import BadInputError, NotFoundError
from fedsense.files import private_folder, write_private
from fedsense.wire.records import Record
from fedsense_participant.feeds import (
    Feed,
    FeedStatus,
    MqttSettings,
    PushFeed,
    PushSettings,
    open_feed,
)
from fedsense_participant.storage.locks import is_held, lock, take

_SETTINGS = "sensor.json"
_RECORD_SECONDS = 2
_RETRY_SECONDS = 30


class SensorConfig(Record):
    format: Literal[1] = 1
    settings: PushSettings | MqttSettings = Field(discriminator="kind")
    enabled: bool = True


class SensorReport(Record):
    format: Literal[1] = 1
    status: FeedStatus = FeedStatus()


class Sensor:
    def __init__(self, path: Path) -> None:
        self.path, self.name, self.readings = path, path.name, path / "readings"

    def config(self) -> SensorConfig:
        return SensorConfig.parse((self.path / _SETTINGS).read_bytes(), str(self.path / _SETTINGS))

    @property
    def label(self) -> str:
        settings = self.config().settings
        if settings.kind == "push":
            return "Pushed over HTTP"
        return f"MQTT topic {settings.topic} on {settings.host}"

    def urls(self) -> list[str]:
        """What to enter in a sensor that pushes. They hold its token."""
        config = self.config()
        if not config.enabled or config.settings.kind != "push":
            return []
        return PushFeed(config.settings, self.readings).urls()

    def configure(self, config: SensorConfig) -> None:
        private_folder(self.readings)
        write_private(self.path / _SETTINGS, config.to_bytes())

    def switch(self, *, enabled: bool) -> None:
        self.configure(self.config().model_copy(update={"enabled": enabled}))

    def record(self, report: SensorReport) -> None:
        write_private(self.path / "report.json", report.to_bytes())

    def report(self) -> SensorReport | None:
        """None unless some process is running the feed."""
        path = self.path / "report.json"
        if not self.config().enabled or not is_held(self.running()) or not path.exists():
            return None
        return SensorReport.parse(path.read_bytes(), str(path))

    def running(self) -> BaseFileLock:
        return lock(self.path / "running.lock")


def is_sensor_folder(path: Path) -> bool:
    return (path.parent / _SETTINGS).exists()


class Sensors:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def all(self) -> list[Sensor]:
        return [Sensor(path.parent) for path in sorted(self._folder.glob(f"*/{_SETTINGS}"))]

    def named(self, name: str) -> Sensor:
        for sensor in self.all():
            if sensor.name == name:
                return sensor
        raise NotFoundError(f"there is no sensor {name}")

    def enable_push(self, **changes: object) -> Sensor:
        """The token stays as it was, since it is entered in the sensor."""
        sensor = Sensor(self._folder / "push")
        before = sensor.config().settings if is_sensor_folder(sensor.readings) else PushSettings()
        given = {name: value for name, value in changes.items() if value is not None}
        settings = PushSettings.parse(before.model_dump() | given, "listening")
        if not settings.port:
            raise BadInputError("a sensor needs a fixed port to send to")
        sensor.configure(SensorConfig(settings=settings))
        return sensor

    def enable_mqtt(self, settings: MqttSettings) -> Sensor:
        source = sha256(f"{settings.host}/{settings.topic}".encode()).hexdigest()[:6]
        sensor = Sensor(self._folder / f"mqtt-{source}")
        sensor.configure(SensorConfig(settings=settings))
        return sensor


@dataclass
class _RunningFeed:
    sensor: Sensor
    config: SensorConfig
    feed: Feed
    lock: BaseFileLock
    retry_at: float | None = 0.0
    recorded: SensorReport | None = None
    record_at: float = 0.0


class FeedManager:
    """The enabled feeds that this process runs, which are those that no other does."""

    def __init__(self) -> None:
        self._open: dict[Path, _RunningFeed] = {}

    def refresh(self, sensor: Sensor) -> None:
        config, held = sensor.config(), self._open.get(sensor.path)
        if held and held.config != config:
            self._close(sensor.path)
        if sensor.path not in self._open and config.enabled and take(running := sensor.running()):
            feed = open_feed(config.settings, sensor.readings)
            self._open[sensor.path] = _RunningFeed(sensor, config, feed, running)
        if held := self._open.get(sensor.path):
            _keep_going(held)

    def close(self) -> None:
        for path in list(self._open):
            self._close(path)

    def _close(self, path: Path) -> None:
        held = self._open.pop(path)
        held.feed.stop()
        held.lock.release()


def _keep_going(held: _RunningFeed) -> None:
    feed = held.feed
    if held.retry_at is not None and monotonic() >= held.retry_at:
        try:
            feed.note(problem=None)
            feed.start()
            held.retry_at = None
        except BadInputError as error:
            feed.note(problem=str(error))
            held.retry_at = monotonic() + _RETRY_SECONDS
    if monotonic() >= held.record_at:
        report = SensorReport(status=feed.status)
        if report != held.recorded:
            held.sensor.record(report)
        held.recorded, held.record_at = report, monotonic() + _RECORD_SECONDS
