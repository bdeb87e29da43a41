"""How much training each device gets done, under a trainer that takes partial work."""

from collections.abc import Callable
from time import monotonic

from fedsense.round.methods import Methods
from fedsense.rules.participation import Timing
from fedsense.training.trainers.fedfs import time_to_train
from fedsense_lab.clients import Clients
from fedsense_lab.fleet import Site
from fedsense_participant.agent import Event, EventKind


def shortened(methods: Methods, timing: Timing | None, deadline: float) -> Timing | None:
    """The device's time once its training is cut short to meet the deadline."""
    if timing is None or not methods.trainer.partial:
        return timing
    train_ms = int(timing.train_ms * _share_done(timing, deadline))
    return Timing(train_ms=train_ms, upload_ms=timing.upload_ms)


def time_for(site: Site, number: int, deadline: float) -> Callable[[float], bool]:
    """A learner's `has_time`, by its device's modelled clock."""
    share = _share_done(site.device.timing(site.address, number), deadline)
    return lambda done: done < share


class DeadlineClock:
    """Holds a real agent to its device's pace, and to the real deadline."""

    def __init__(self, methods: Methods, clients: Clients, site: Site) -> None:
        self._methods, self._clients, self._site = methods, clients, site
        self._seconds = 0.0

    def on_event(self, event: Event) -> None:
        if event.kind == EventKind.TRAINING and self._methods.trainer.partial:
            self._seconds = event.seconds_left
            until = monotonic() + time_to_train(self._seconds, 0)
            modelled = time_for(self._site, event.round, self._seconds)
            learner = self._clients.learner_of(self._site)
            learner.has_time = lambda done: modelled(done) and monotonic() < until

    def fit(self, timing: Timing) -> Timing:
        return shortened(self._methods, timing, self._seconds) or timing


def _share_done(timing: Timing | None, deadline: float) -> float:
    if timing is None or not timing.train_ms:
        return 1.0
    seconds = max(time_to_train(deadline, timing.upload_ms / 1000), 0)
    return min(1000 * seconds / timing.train_ms, 1.0)
