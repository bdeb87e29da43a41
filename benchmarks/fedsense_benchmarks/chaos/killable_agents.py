"""A small task whose agents each have a process, so that any of them can be killed."""

import multiprocessing
import threading
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np

from fedsense.data.examples import Examples
from fedsense.errors import FedsenseError
from fedsense.learner import Learner
from fedsense.spec.seeds import derive, generator
from fedsense.spec.settings import TaskSettings
from fedsense.task.draft import draft_task
from fedsense.wire.messages import Receipt
from fedsense.wire.signatures import Signer
from fedsense_client import Link, Platform
from fedsense_participant.agent import Agent
from fedsense_participant.offer import Offer, read_offer
from fedsense_participant.receipts import ReceiptBook

_WINDOW, _ROWS = 6, 200
_TASK = {
    "name": "Chaos",
    "kind": "forecast",
    "rounds": 10_000,
    "reward_per_round": 1,
    "deadline": 30,
    "data": {"features": ["level"], "target": "level", "window": _WINDOW},
    "model": {"hidden": [8]},
    "train": {"steps": 5},
}


class KillableAgents:
    """Publishes the task. An agent that is killed starts again with its key and its receipts."""

    def __init__(self, platform: Platform, count: int, folder: Path) -> None:
        settings = TaskSettings.parse(_TASK | {"min_participants": count})
        self.task = platform.publish(draft_task(settings, _waves("reference"), seed=1)).id
        self._link = Link.parse(platform.invite(self.task, uses=count).url)
        self._offer, self._folder = read_offer(platform, self.task), folder / f"task-{self.task}"
        # They share one import of torch, so a restart costs little.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([__name__])
        self._count = count
        self.start()

    def start(self) -> None:
        """All of them, as after `close`."""
        self._processes = [self._start(number) for number in range(self._count)]

    def kill(self, number: int) -> None:
        self.expect_alive()
        self._processes[number].kill()
        self._processes[number].join()
        self._processes[number] = self._start(number)

    def expect_alive(self) -> None:
        if any(process.exitcode for process in self._processes):
            raise FedsenseError("an agent gave up without being killed")

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.join()

    def receipts(self) -> list[Receipt]:
        books = (ReceiptBook(folder, self._offer.domain) for folder in self._folder.glob("agent-*"))
        return [receipt for book in books for receipt in book.all()]

    def _start(self, number: int) -> BaseProcess:
        arguments = (self._link, self._offer, self._folder / f"agent-{number}")
        process = self._context.Process(target=_take_part, args=arguments, daemon=True)
        process.start()
        return process


def _take_part(link: Link, offer: Offer, folder: Path) -> None:
    signer = Signer(derive("chaos agent", folder.name))
    learner = Learner(offer.spec, _waves(folder.name), signer.address)
    agent = Agent(Platform(link), offer, signer, learner, ReceiptBook(folder, offer.domain))

    def end_with_the_run() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        agent.stop()

    threading.Thread(target=end_with_the_run, daemon=True).start()
    agent.run(link.invitation)


def _waves(name: str) -> Examples:
    rng, steps = generator("waves", name), np.arange(_ROWS + _WINDOW)
    levels = np.sin(steps / 3 + rng.uniform(0, 6)) + rng.normal(0, 0.1, len(steps))
    series = levels.astype(np.float32)
    targets = np.stack([series[_WINDOW - 1 : -1], series[_WINDOW:]], axis=1)
    return Examples(series[:, None], np.arange(_ROWS), _WINDOW, targets)
