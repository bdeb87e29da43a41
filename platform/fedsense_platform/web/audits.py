"""Public audits for the explorer's Verify button.

Anyone can press it. So audits run one at a time, in a process of low priority, with each task in
the queue once at most, and a recent answer is given again.
"""

import json
import subprocess
import sys
import threading
from dataclasses import dataclass
from queue import SimpleQueue
from time import time

from cachetools import LRUCache

from fedsense_auditor import Audit
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task

_FRESH_SECONDS = 60
_REMEMBERED = 64


@dataclass
class Run:
    task_id: int
    settled: int
    started: bool = False
    rounds_done: int = 0
    ended_at: float | None = None
    result: Audit | None = None
    # Why there is no result. A process that runs out of time or memory says nothing itself.
    error: str = "could not check: it took more time or memory than this platform gives an audit"


class Audits:
    def __init__(self, backend: Backend) -> None:
        self._arguments = [str(backend.settings.home), backend.domain.contract]
        self._lock = threading.Lock()
        self._unfinished: dict[int, Run] = {}
        self._finished = LRUCache[int, Run](_REMEMBERED)
        self._queue = SimpleQueue[Run]()
        threading.Thread(target=self._work, name="audits", daemon=True).start()

    def latest(self, task_id: int) -> Run | None:
        with self._lock:
            return self._unfinished.get(task_id) or self._finished.get(task_id)

    def ask(self, task: Task) -> None:
        with self._lock:
            last = self._finished.get(task.id)
            is_recent = last is not None and time() - (last.ended_at or 0) < _FRESH_SECONDS
            is_answered = is_recent and last is not None and last.settled == task.settled
            if not is_answered and task.id not in self._unfinished:
                self._queue.put(run := Run(task.id, task.settled))
                self._unfinished[task.id] = run

    def _work(self) -> None:
        while run := self._queue.get():
            try:
                self._follow(run)
            except (OSError, ValueError):
                run.error = "could not check: the audit's process failed"
            with self._lock:
                run.ended_at = time()
                self._finished[run.task_id] = self._unfinished.pop(run.task_id)

    def _follow(self, run: Run) -> None:
        run.started = True
        module = "fedsense_platform.web.audit_process"
        command = [sys.executable, "-m", module, *self._arguments, str(run.task_id)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for news in map(json.loads, process.stdout or ()):
                run.rounds_done = news.get("done", run.rounds_done)
                run.error = news.get("error", run.error)
                if "result" in news:
                    run.result = Audit.model_validate(news["result"])
