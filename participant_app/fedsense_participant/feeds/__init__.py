"""Readings that keep coming: from a growing file or folder, an HTTP push, or an MQTT topic.

A push or MQTT feed writes what it receives into a folder, one file a day. A task reads that folder
as it does any other, and compares `stamp(path)` before each round to notice new rows.
"""

from pathlib import Path

from fedsense_participant.feeds.feed import Feed, FeedStatus
from fedsense_participant.feeds.file import has_rows, live, read_as_it_stands, stamp
from fedsense_participant.feeds.mqtt import MqttFeed, MqttSettings
from fedsense_participant.feeds.push import PushFeed, PushSettings

__all__ = [
    "Feed",
    "FeedStatus",
    "MqttFeed",
    "MqttSettings",
    "PushFeed",
    "PushSettings",
    "has_rows",
    "live",
    "open_feed",
    "read_as_it_stands",
    "stamp",
]


def open_feed(settings: PushSettings | MqttSettings, folder: Path) -> Feed:
    """Nothing listens or connects until the feed's `start`."""
    if isinstance(settings, PushSettings):
        return PushFeed(settings, folder)
    return MqttFeed(settings, folder)
