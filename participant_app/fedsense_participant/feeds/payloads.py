"""Rows from the messages that sensors and apps send."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_core import from_json

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS

MOST_COLUMNS = 500
LARGEST_MESSAGE = 4_000_000

_LONGEST_TEXT = 100
_EPOCH = datetime.fromtimestamp(0, UTC)
_LATEST, _OLDEST = timedelta(days=1), timedelta(days=30)
# A row has one time. A device's own clock is often unset, or names no zone.
_CLOCK_NAME = re.compile(r"(?i)time|timestamp|date|datetime|ts|last_seen")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")

_DUST = re.compile(r"(?:SDS|PMS|HPM|NPM|SPS30|IPS)_(P\d)")
_FIRMWARE_HEALTH = {"samples", "min_micro", "max_micro", "interval"}
_AIRROHR_UNITS = {"temperature": "°C", "humidity": "%", "pressure": "Pa"}
_TASMOTA_UNITS = {
    "TempUnit": ("Temperature", "DewPoint"),
    "PressureUnit": ("Pressure", "SeaPressure"),
}

Cells = dict[str, float | str]


@dataclass(frozen=True)
class Row:
    time: datetime
    cells: Cells


def pushed_rows(message: bytes, now: datetime) -> list[Row]:
    rows = _known_format(_document(message), now)
    if rows is None:
        raise BadInputError(
            "expected JSON from Sensor.Community's firmware (with sensordatavalues) "
            "or from Sensor Logger (with payload)"
        )
    return rows


def published_rows(message: bytes, now: datetime, source: str, bare_name: str) -> list[Row]:
    """`source` comes before each name in JSON. A bare value's column is `bare_name`."""
    document = _document(message)
    if (rows := _known_format(document, now)) is not None:
        return rows
    if isinstance(document, dict):
        cells = _with_tasmota_units(_cells(document, source), document)
    else:
        cells = _cells(document, bare_name)
    return [Row(now, cells)] if cells else []


def _document(message: bytes) -> Any:
    """JSON, or else a bare word."""
    if len(message) > LARGEST_MESSAGE:
        raise BadInputError(f"a message may have {LARGEST_MESSAGE:,} bytes")
    try:
        text = message.decode().strip()
        # Unlike json.loads, this refuses deep nesting with a ValueError.
        document = from_json(text) if text.startswith(("{", "[")) else text.strip('"')
    except ValueError:
        raise BadInputError("a message is neither whole JSON nor a plain value") from None
    LIMITS.enforce_depth(document, "a message")
    return document


def _known_format(document: Any, now: datetime) -> list[Row] | None:
    if not isinstance(document, dict):
        return None
    try:
        if "sensordatavalues" in document:
            return _sensor_community(document, now)
        if isinstance(document.get("payload"), list):
            return _sensor_logger(document, now)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise BadInputError("a reading in a message lacks its name, time or value") from None
    return None


def _sensor_community(document: dict[str, Any], now: datetime) -> list[Row]:
    """The firmware sends no time. Dust gets the names that it has in the project's archive."""
    sent = {str(each["value_type"]): each["value"] for each in document["sensordatavalues"]}
    values: dict[str, Any] = {}
    for name in sorted(sent.keys() - _FIRMWARE_HEALTH):
        unit = _AIRROHR_UNITS.get(name.rpartition("_")[2])
        if (dust := _DUST.fullmatch(name)) and dust[1] not in values:
            values[dust[1]] = sent[name]
        else:
            values[f"{name} ({unit})" if unit else name] = sent[name]
    cells = _cells(values, "")
    device = document.get("esp8266id") or document.get("esp32id")
    return [Row(now, cells | _device(device))] if cells else []


def _sensor_logger(document: dict[str, Any], now: datetime) -> list[Row]:
    """Sensors that were read at the same moment share a row."""
    moments: dict[datetime, Cells] = {}
    for each in document["payload"]:
        # The app's test button sends an entry of this name.
        if each["name"] == "test":
            continue
        own = {key: value for key, value in each.items() if key not in ("name", "time")}
        cells = _cells(own.get("values", own), str(each["name"]))
        time = _EPOCH + timedelta(microseconds=int(each["time"]) // 1000)
        if not now - _OLDEST <= time <= now + _LATEST:
            raise BadInputError(
                f"a reading is dated {time:%Y-%m-%d} and today is {now:%Y-%m-%d}: check both clocks"
            )
        moments.setdefault(time, {}).update(cells)
    device = _device(document.get("deviceId"))
    return [Row(time, cells | device) for time, cells in sorted(moments.items()) if cells]


def _device(name: object) -> Cells:
    return {"device": str(name)[:_LONGEST_TEXT]} if name else {}


def _with_tasmota_units(cells: Cells, document: dict[str, Any]) -> Cells:
    units = {
        quantity: document[key]
        for key, quantities in _TASMOTA_UNITS.items()
        for quantity in quantities
        if isinstance(document.get(key), str) and re.fullmatch(r"\w{1,5}", document[key])
    }
    return {
        f"{name} ({units[last]})" if last in units else name: value
        for name, value in cells.items()
        if (last := name.rpartition(".")[2]) not in _TASMOTA_UNITS
    }


def _cells(document: Any, name: str) -> Cells:
    return {
        name: value
        for name, leaf in _leaves(document, name)
        if 0 < len(name) <= _LONGEST_TEXT
        and not name.startswith("__")
        and not _CLOCK_NAME.fullmatch(name.rpartition(".")[2])
        and (value := _value(leaf)) is not None
    }


def _leaves(document: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Nested names are joined with dots, and a list's values are numbered from 1."""
    if not isinstance(document, dict | list):
        yield name, document
        return
    for key, inner in document.items() if isinstance(document, dict) else enumerate(document, 1):
        yield from _leaves(inner, (f"{name}.{key}" if name else str(key))[: _LONGEST_TEXT + 1])


def _value(leaf: Any) -> float | str | None:
    try:
        number = float(leaf)
    except (TypeError, OverflowError):
        return None
    except ValueError:
        from fedsense.data.files.numbers import is_blank  # It loads polars.

        text = str(leaf).strip()
        return None if len(text) > _LONGEST_TEXT or is_blank(text) or _DATE.match(text) else text
    return number if math.isfinite(number) else None
