"""Readings from a topic on an MQTT broker."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import Field, field_validator

from fedsense.errors import BadInputError
from fedsense.wire.records import Record
from fedsense_participant.feeds.day_files import DayFiles
from fedsense_participant.feeds.feed import Feed
from fedsense_participant.feeds.payloads import published_rows

_LONGEST_PAUSE_SECONDS = 60
# What Tasmota, ESPHome and Zigbee2MQTT say about themselves, or are told to do.
_HOUSEKEEPING = {
    "bridge",
    "cmnd",
    "command",
    "config",
    "debug",
    "get",
    "set",
    "LWT",
    "availability",
}


class MqttSettings(Record):
    kind: Literal["mqtt"] = "mqtt"
    host: str = Field(pattern=r"^[\w.:-]+$", max_length=253)
    # By default 1883, or with TLS 8883.
    port: int | None = Field(None, ge=1, le=65535)
    topic: str = Field(min_length=1, max_length=1000)
    username: str | None = Field(None, max_length=1000)
    password: str | None = Field(None, max_length=1000, repr=False)
    tls: bool = False
    # The certificate that vouches for the broker, where no public authority does.
    ca_file: Path | None = None

    @classmethod
    def from_url(cls, url: str) -> Self:
        """`mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT]/TOPIC`, where `#` belongs to the topic."""
        try:
            parts = urlsplit(url.strip(), allow_fragments=False)
            fields = {"host": parts.hostname or "", "port": parts.port}
        except ValueError:
            parts = None
        if parts is None or parts.scheme not in ("mqtt", "mqtts"):
            raise BadInputError("expected an address such as mqtt://HOST/TOPIC")
        given = {"topic": parts.path[1:], "username": parts.username, "password": parts.password}
        fields |= {key: text and unquote(text) for key, text in given.items()}
        return cls.parse(fields | {"tls": parts.scheme == "mqtts"}, "the MQTT address")

    @field_validator("host")
    @classmethod
    def _host_can_be_looked_up(cls, host: str) -> str:
        return host.encode("idna").decode()

    @field_validator("topic")
    @classmethod
    def _wildcards_are_whole_levels(cls, topic: str) -> str:
        if not re.fullmatch(r"((\+|[^+#/\0]*)/)*(\+|#|[^+#/\0]*)", topic):
            raise ValueError("+ stands for one whole level, and # for all that follow")
        return topic


class MqttFeed(Feed):
    def __init__(self, settings: MqttSettings, folder: Path) -> None:
        super().__init__(folder)
        self.settings = settings
        self._port = settings.port or (8883 if settings.tls else 1883)
        self._days = DayFiles(folder)
        self._client: Client | None = None

    def start(self) -> None:
        self.stop()
        settings = self.settings
        # A clean session: messages carry no time, so a backlog would all be dated now.
        client = Client(CallbackAPIVersion.VERSION2, clean_session=True)
        if settings.username:
            client.username_pw_set(settings.username, settings.password)
        if settings.tls:
            try:
                client.tls_set(str(settings.ca_file) if settings.ca_file else None)
            except OSError as error:
                raise BadInputError(f"cannot use {settings.ca_file}: {error.strerror}") from None
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_connect_fail = lambda *_: self._down("cannot be reached, or is not trusted")
        client.on_disconnect, client.on_message = self._disconnected, self._received
        client.reconnect_delay_set(1, _LONGEST_PAUSE_SECONDS)
        client.connect_async(settings.host, self._port)
        client.loop_start()
        self._client = client

    def stop(self) -> None:
        client, self._client = self._client, None
        if client:
            client.on_disconnect = None
            client.disconnect()
            client.loop_stop()
        self.note(connected=False)

    def _connected(self, client: Client, _: Any, flags: Any, code: ReasonCode, __: Any) -> None:
        if code.is_failure:
            self._down(f"refused the connection: {code}")
        else:
            client.subscribe(self.settings.topic, qos=1)

    def _subscribed(
        self, client: Client, _: Any, mid: int, codes: list[ReasonCode], __: Any
    ) -> None:
        if codes[0].is_failure:
            self._down(f"refused the topic {self.settings.topic}")
        else:
            self.note(connected=True, problem=None)

    def _disconnected(self, *_: Any) -> None:
        # A refusal is followed by a disconnection, and says more.
        if self.status.connected or not self.status.problem:
            self._down("closed the connection")

    def _down(self, what: str) -> None:
        self.note(connected=False, problem=f"The broker {self.settings.host}:{self._port} {what}")

    def _received(self, client: Client, _: Any, message: MQTTMessage) -> None:
        # A retained message is of unknown age, and comes again with every connection.
        if message.retain:
            return
        try:
            matched = _matched_levels(self.settings.topic, message.topic)
            if _HOUSEKEEPING.intersection(matched):
                return
            source = ".".join(_telling(matched))
            bare_name = source or ["value", *_telling(message.topic.split("/"))][-1]
            if rows := published_rows(bytes(message.payload), datetime.now(UTC), source, bare_name):
                self._days.append(rows)
                self.arrived(len(rows))
        except (BadInputError, OSError, UnicodeError) as error:
            self.note(problem=f"A message was left out: {error}")


def _matched_levels(pattern: str, topic: str) -> list[str]:
    """What the wildcards stood for, which is what tells one device from another."""
    wanted, levels = pattern.split("/"), topic.split("/")
    single = [level for want, level in zip(wanted, levels, strict=False) if want == "+"]
    return single + (levels[len(wanted) - 1 :] if wanted[-1] == "#" else [])


def _telling(levels: list[str]) -> list[str]:
    return [level for level in levels if level not in ("", "state")]
