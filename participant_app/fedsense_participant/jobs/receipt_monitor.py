"""Verifies each task's receipts in the background, and alerts the owner to what is wrong."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic

from fedsense.errors import FedsenseError
from fedsense_participant.enrolment import TaskFolder

_SOONEST_SECONDS = 3
# With no new round, this is how soon a rewritten history or an overdue round is noticed.
_LATEST_SECONDS = 600

_log = logging.getLogger(__name__)


class ReceiptMonitor:
    def __init__(self, on_alert: Callable[[TaskFolder, str], None]) -> None:
        self._on_alert = on_alert
        # When each task was last checked, and how many rounds had settled then.
        self._last: dict[Path, tuple[float, int]] = {}
        self._told: set[tuple[Path, str]] = set()

    def check_due(self, folders: Sequence[TaskFolder]) -> None:
        for folder in folders:
            try:
                self._check_if_due(folder)
            except (FedsenseError, OSError) as error:
                _log.debug("the receipts of task %s wait for their check: %s", folder.name, error)

    def _check_if_due(self, folder: TaskFolder) -> None:
        settled = folder.recorded_progress().settled
        if last := self._last.get(folder.path):
            wait = _LATEST_SECONDS if last[1] == settled else _SOONEST_SECONDS
            if monotonic() < last[0] + wait:
                return
        self._last[folder.path] = (monotonic(), settled)
        for alert in folder.verify().alerts:
            if (folder.path, alert) not in self._told:
                self._told.add((folder.path, alert))
                self._on_alert(folder, alert)
