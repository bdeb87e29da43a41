"""Slow answers, worked out behind the page that shows them, so that no page hangs."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from time import monotonic
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from fedsense.errors import FedsenseError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Latest(Generic[Value]):
    """With neither, the work is still going on. With both, the value is an earlier one."""

    value: Value | None = None
    error: str | None = None


@dataclass
class _Slot:
    version: object
    future: Future[Any]
    started_at: float
    shown: Latest[Any]


class Background:
    def __init__(self) -> None:
        self._slots: LRUCache[Hashable, _Slot] = LRUCache(maxsize=256)
        self._lock = threading.Lock()

    def get(
        self,
        key: Hashable,
        work: Callable[[], Value],
        *,
        version: object = None,
        fresh_for: float = 10,
        patience: float = 0.5,
    ) -> Latest[Value]:
        """The latest outcome. `work` runs again once that is old, or of another `version`."""
        with self._lock:
            slot = self._slots.get(key)
            if slot is None or (
                _settle(slot)
                and (slot.version != version or monotonic() > slot.started_at + fresh_for)
            ):
                shown = slot.shown if slot else Latest()
                slot = self._slots[key] = _Slot(version, _start(work), monotonic(), shown)
        wait([slot.future], max(slot.started_at + patience - monotonic(), 0))
        _settle(slot)
        return slot.shown

    def forget(self, kind: str) -> None:
        """Drops each outcome whose key is a tuple that starts with `kind`."""
        with self._lock:
            for key in [k for k in self._slots if isinstance(k, tuple) and k[0] == kind]:
                del self._slots[key]


def _start(work: Callable[[], Any]) -> Future[Any]:
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except FedsenseError as error:
            future.set_exception(error)
        except Exception as error:
            future.set_exception(FedsenseError(f"a fault in fedsense: {error!r}"))
            raise

    # Not a pool's thread, for which the process would wait if a platform never answered.
    threading.Thread(target=run, daemon=True).start()
    return future


def _settle(slot: _Slot) -> bool:
    if not slot.future.done():
        return False
    if error := slot.future.exception():
        slot.shown = Latest(slot.shown.value, str(error))
    else:
        slot.shown = Latest(slot.future.result())
    return True
