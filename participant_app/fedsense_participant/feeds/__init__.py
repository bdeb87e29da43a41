"""Readings that keep coming: a growing file or folder, an HTTP push, or an MQTT topic.

Every feed ends in a path that the ordinary reader loads:

    settings = PushSettings()  # or FileSettings(path=...), MqttSettings(host=..., topic=...)
    feed = open_feed(settings, folder, on_rows=wake_up)
    feed.start()
    examples = load_examples(feed.path, data, live(options))
    feed.stop()

- Settings are Records. Keep one in a field of type `FeedSettings`, in a private file: they hold a
  token or a password, and `PushSettings()` makes a new token unless it is given one.
- `folder` is where pushed and MQTT readings are kept, one file a day. A `FileSettings` ignores it.
  Until `has_rows(feed.path)` there is nothing to read, which is no fault.
- Nothing listens or connects before `start`. It raises BadInputError if a port cannot be had; a
  broker that is down is tried again until it is up. A feed is also a context manager.
- `on_rows` is called on the feed's own thread, as often as rows come. It should only set a flag.
  Or leave it out, and compare `stamp(path)` before each round, which costs one stat a file.
- Read with `live(options)`, which leaves out a last line that is still being written, or through
  `read_as_it_stands` if the file may be a finished one.
- `feed.status` is a Record for pages: whether it is connected, how many rows came, and the last
  problem. A `PushFeed` also has `port`, and `urls()` to show to its owner.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fedsense_participant.feeds.feed import Feed, FeedStatus
from fedsense_participant.feeds.file import (
    FileFeed,
    FileSettings,
    has_rows,
    live,
    read_as_it_stands,
    stamp,
)
from fedsense_participant.feeds.mqtt import MqttFeed, MqttSettings
from fedsense_participant.feeds.push import PushFeed, PushSettings

__all__ = [
    "Feed",
    "FeedSettings",
    "FeedStatus",
    "FileFeed",
    "FileSettings",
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

FeedSettings = Annotated[FileSettings | PushSettings | MqttSettings, Field(discriminator="kind")]


def open_feed(
    settings: FeedSettings, folder: Path, on_rows: Callable[[], None] = lambda: None
) -> Feed:
    match settings:
        case FileSettings():
            return FileFeed(settings, on_rows)
        case PushSettings():
            return PushFeed(settings, folder, on_rows)
        case MqttSettings():
            return MqttFeed(settings, folder, on_rows)
