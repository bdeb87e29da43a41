"""`fedsense sensor`: feeds from sensors that send their readings instead of writing a file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fedsense_cli.options import Invocation, common

if TYPE_CHECKING:
    from fedsense_participant.feeds.sensors import Sensor


@click.group()
@common
def sensor(invocation: Invocation) -> None:
    """Take in a live sensor's readings, for as long as `fedsense join` is running.

    Each fills a folder, which is given to `fedsense join` as --data.
    """


@sensor.command()
@click.option("--host", help="The IPv4 address to listen on. [default: all of this machine's]")
@click.option("--port", type=click.IntRange(1, 65535), help="[default: 8765]")
@common
def push(invocation: Invocation, host: str | None, port: int | None) -> None:
    """Listen for Sensor.Community's firmware and the Sensor Logger app."""
    _show(invocation, invocation.participant().home.sensors.enable_push(host=host, port=port))


@sensor.command()
@click.argument("url")
@click.option(
    "--ca-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="The certificate that vouches for the broker.",
)
@common
def mqtt(invocation: Invocation, url: str, ca_file: Path | None) -> None:
    """Follow mqtt[s]://[USER@]HOST[:PORT]/TOPIC. A password goes in FEDSENSE_MQTT_PASSWORD."""
    from fedsense_participant.feeds import MqttSettings

    settings = MqttSettings.from_url(url)
    password = os.environ.get("FEDSENSE_MQTT_PASSWORD") or settings.password
    settings = settings.model_copy(update={"password": password, "ca_file": ca_file})
    _show(invocation, invocation.participant().home.sensors.enable_mqtt(settings))


@sensor.command()
@click.argument("name")
@common
def off(invocation: Invocation, name: str) -> None:
    """Stop a feed. Its readings stay."""
    found = invocation.participant().home.sensors.named(name)
    found.switch(enabled=False)
    _show(invocation, found)


@sensor.command("list")
@common
def list_sensors(invocation: Invocation) -> None:
    """Show each feed, and what it has received."""
    found = [_fields(each) for each in invocation.participant().home.sensors.all()]
    invocation.result({"sensors": found}, "\n\n".join(map(_text, found)) or "No live sensors.")


def _show(invocation: Invocation, found: "Sensor") -> None:
    fields = _fields(found)
    invocation.result(fields, _text(fields))


def _fields(found: "Sensor") -> dict[str, Any]:
    from fedsense_participant.feeds import FeedStatus

    report = found.report()
    return {
        "name": found.name,
        "source": found.label,
        "enabled": found.config().enabled,
        "data": str(found.readings),
        "urls": found.urls(),
        **(report.status if report else FeedStatus()).model_dump(mode="json"),
    }


def _text(fields: dict[str, Any]) -> str:
    state = f"{fields['rows']:,} rows received" if fields["connected"] else "not connected"
    lines = [
        f"{fields['name']}: {fields['source']}, {state if fields['enabled'] else 'off'}",
        *filter(None, [fields["problem"]]),
        *(f"Send readings to {url}" for url in fields["urls"]),
        f"Join a task with --data {fields['data']}",
    ]
    return "\n  ".join(lines)
