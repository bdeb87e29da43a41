"""What a process takes of the machine."""

from functools import lru_cache
from time import monotonic, sleep

import psutil

from fedsense.wire.records import Record

_SHORTEST_SECONDS = 0.25


class Usage(Record):
    """Of the whole process, which may be running several tasks and the app."""

    cpu_percent: float
    memory_bytes: int


class _Meter:
    """Processor time is measured from one reading to the next."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._last = (monotonic(), sum(self._process.cpu_times()[:2]))

    def read(self) -> Usage:
        then, used = self._last
        sleep(max(then + _SHORTEST_SECONDS - monotonic(), 0))
        now = self._last = (monotonic(), sum(self._process.cpu_times()[:2]))
        percent = round(100 * (now[1] - used) / (now[0] - then), 1)
        return Usage(cpu_percent=percent, memory_bytes=self._process.memory_info().rss)


_meter = lru_cache(maxsize=32)(_Meter)


def usage_of(pid: int | None) -> Usage | None:
    try:
        return _meter(pid).read() if pid else None
    except psutil.Error:
        return None
