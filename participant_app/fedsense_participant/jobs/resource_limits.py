"""An owner's limits on hours, processor, data and battery. They hold for all of a home's tasks."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from time import monotonic, process_time
from typing import Annotated, Literal

import psutil
from pydantic import AfterValidator, Field

from fedsense.files import write_private
from fedsense.wire.records import Record
from fedsense_participant.storage.locks import lock

_MEGABYTE = 10**6
_HOURS = re.compile(r"([01]?\d|2[0-4])(?::([0-5]\d))? *- *([01]?\d|2[0-4])(?::([0-5]\d))?")
_MINUTES_A_DAY = 24 * 60


def _minutes(hours: str) -> tuple[int, int]:
    if not (found := _HOURS.fullmatch(hours)):
        raise ValueError("give a start and an end, such as 22-6 or 8:30-17:00")
    start_hour, start_minute, end_hour, end_minute = (int(part or 0) for part in found.groups())
    return 60 * start_hour + start_minute, 60 * end_hour + end_minute


def _checked_hours(hours: str) -> str:
    _minutes(hours)
    return hours


class Limits(Record):
    format: Literal[1] = 1
    hours: Annotated[str, AfterValidator(_checked_hours)] | None = Field(
        None, title="Hours", description="When to work, by this machine's clock, such as 22-6."
    )
    cpu_percent: int | None = Field(
        None,
        ge=1,
        le=10_000,
        title="Processor, in percent of a core",
        description="Training rests between steps, so a low limit can miss deadlines.",
    )
    data_mb: float | None = Field(
        None, ge=0, title="Data, in MB a day", description="Of models fetched and updates sent."
    )
    battery_percent: int | None = Field(
        None,
        ge=0,
        le=100,
        title="Battery, in percent",
        description="Rest when unplugged and at or below this. 100 works only when plugged in.",
    )

    def is_within_hours(self, now: datetime) -> bool:
        start, end = _minutes(self.hours or "0-24")
        since_start = (60 * now.hour + now.minute - start) % _MINUTES_A_DAY
        return since_start <= (end - start - 1) % _MINUTES_A_DAY


class _Traffic(Record):
    format: Literal[1] = 1
    day: str
    size: int = 0


class ResourceLimiter:
    """`folder` is the home's. Its files are read anew each time, so a change holds at once."""

    def __init__(self, folder: Path) -> None:
        self._limits, self._traffic = folder / "limits.json", folder / "traffic.json"

    @property
    def limits(self) -> Limits:
        path = self._limits
        return Limits.parse(path.read_bytes(), str(path)) if path.exists() else Limits()

    def change(self, given: Mapping[str, str]) -> None:
        """Takes the text that the owner typed. An empty value lifts its limit."""
        changes = {name: text.strip() or None for name, text in given.items()}
        changed = Limits.parse(self.limits.model_dump() | changes, "limits")
        write_private(self._limits, changed.to_bytes())

    def bytes_today(self) -> int:
        """Counted only while there is a limit on data."""
        if not self._traffic.exists():
            return 0
        traffic = _Traffic.parse(self._traffic.read_bytes(), str(self._traffic))
        return traffic.size if traffic.day == _today() else 0

    def reason_to_rest(self, round_bytes: int) -> str | None:
        """Why a round that moves so many bytes may not begin now."""
        limits = self.limits
        if not limits.is_within_hours(datetime.now()):
            return f"it is outside your hours, {limits.hours}"
        if limits.data_mb is not None:
            left = limits.data_mb - self.bytes_today() / _MEGABYTE
            if left < (needed := round_bytes / _MEGABYTE):
                return f"a round takes {needed:.3g} MB, and {max(left, 0):.3g} MB are left today"
        if limits.battery_percent is not None:
            battery = psutil.sensors_battery()
            if battery and not battery.power_plugged and battery.percent <= limits.battery_percent:
                return f"the battery is down to your limit of {limits.battery_percent}%"
        return None

    def begin_round(self, round_bytes: int) -> bool:
        """Whether a round may begin. Its bytes count at once, so two tasks cannot both overrun."""
        if self.limits.data_mb is None:
            return not self.reason_to_rest(round_bytes)
        with lock(self._traffic.with_suffix(".lock")):
            if self.reason_to_rest(round_bytes):
                return False
            counted = _Traffic(day=_today(), size=self.bytes_today() + round_bytes)
            write_private(self._traffic, counted.to_bytes())
        return True


class CpuThrottle:
    """Holds the whole process to a share of a core, from now on."""

    def __init__(self, percent: int | None) -> None:
        self._percent, self._began_at, self._used = percent, monotonic(), process_time()

    def seconds_owed(self) -> float:
        if self._percent is None:
            return 0.0
        due = (process_time() - self._used) * 100 / self._percent
        return max(due - (monotonic() - self._began_at), 0.0)


def _today() -> str:
    return datetime.now().date().isoformat()
