"""FedCS (Nishio and Yonetani): as many as can deliver by the deadline, quickest first.

There, clients state their resources. Here, the platform has timed them.

A delivered update makes the estimate a quarter of the old time and three quarters of the new. A
missed round makes it the geometric mean of the old time and twice the round's length, if that is
longer. Someone not asked keeps 31/32 of it, and after a void round everyone is untimed.
"""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import ClassVar

from pydantic import Field

from fedsense.limits import LIMITS
from fedsense.rules.checks import MethodState
from fedsense.rules.participation import Participation
from fedsense.rules.selection import SelectionContext
from fedsense.rules.selection.by_reputation import ByReputation
from fedsense.spec.needs import Need, Needs
from fedsense.spec.settings import TaskSettings

# Where the public state keeps each participant's expected times.
TRAIN, UPLOAD = "train_ms", "upload_ms"


class FedCS(ByReputation):
    title: ClassVar[str] = "Quickest first (FedCS)"
    summary: ClassVar[str] = (
        "Asks those who have been delivering within the deadline. Slow devices' data goes unused."
    )
    needs: ClassVar[Needs] = frozenset({Need.ONE_MODEL, Need.TIMINGS, Need.WHOLE_UPDATES})

    spare_percent: int = Field(
        30,
        ge=0,
        le=200,
        title="Spares, in percent",
        description="Asked in case others drop out. Those who come after the round is full earn "
        "nothing.",
    )
    # People who have not been timed are asked on top, so that trying them holds no round up.
    trial_percent: int = Field(50, ge=0, le=200)
    # For a crowd behind one link, such as a gateway's, where uploads go one after another.
    shared_uplink: bool = False

    @property
    def has_spares(self) -> bool:
        return bool(self.spare_percent or self.trial_percent)

    def select(self, context: SelectionContext) -> list[str]:
        ranked, wanted = self.ranked(context), self.wanted(context)
        train = {} if context.after_void else context.public_state.get(TRAIN, {})
        timed = [who for who in ranked if who in train]
        untimed = sorted(set(ranked) - set(timed), key=lambda who: context.random_keys[who])

        schedule = self._serial if self.shared_uplink else self._parallel
        queue = list(islice(schedule(timed, train, context.public_state.get(UPLOAD, {})), wanted))
        fitting = sum(ends_at <= context.settings.deadline * 1000 for _, ends_at in queue)
        new = untimed[: wanted - fitting + context.places * self.trial_percent // 100]
        chosen = [who for who, _ in queue[: max(fitting, context.settings.min_updates - len(new))]]
        return (chosen + new)[: LIMITS.participants]

    def remember(
        self,
        settings: TaskSettings,
        places: int,
        selected: Sequence[str],
        participation: Participation,
        public_state: dict[str, MethodState],
    ) -> None:
        super().remember(settings, places, selected, participation, public_state)
        train, upload = public_state.setdefault(TRAIN, {}), public_state.setdefault(UPLOAD, {})
        # Times fade while someone waits, so that a device that was slow once gets another try.
        for who in train.keys() - set(selected):
            train[who], upload[who] = train[who] * 31 // 32, upload[who] * 31 // 32
        for who, timing in participation.timings.items():
            train[who] = (train.get(who, timing.train_ms) + 3 * timing.train_ms) // 4
            upload[who] = (upload.get(who, timing.upload_ms) + 3 * timing.upload_ms) // 4

        lasted = round(settings.deadline * 1000)
        if len(participation.timings) >= places:
            lasted = max(timing.total_ms for timing in participation.timings.values())
        # All that is known of the others is that they need longer. One miss may be a drop-out.
        for who in set(selected) - participation.timings.keys():
            known = train.get(who, 2 * lasted)
            train[who] = max(known, math.isqrt(max(known, 1) * 2 * lasted))
            upload.setdefault(who, 0)

    @staticmethod
    def _parallel(
        people: Sequence[str], train: Mapping[str, int], upload: Mapping[str, int]
    ) -> Iterator[tuple[str, int]]:
        """Each in turn, with when the round would end were it the last to be added."""
        ends = [(who, train[who] + upload[who]) for who in people]
        return iter(sorted(ends, key=lambda each: each[1]))

    @staticmethod
    def _serial(
        people: Sequence[str], train: Mapping[str, int], upload: Mapping[str, int]
    ) -> Iterator[tuple[str, int]]:
        """The paper's greedy order: next is whoever ends the round soonest.

        That is the quickest upload among those who are ready, or the quickest of all overall.
        """
        training = sorted(enumerate(people), key=lambda each: -train[each[1]])
        overall = sorted((train[who] + upload[who], at, who) for at, who in enumerate(people))
        ready: list[tuple[int, int, str]] = []
        added, now = set[str](), 0
        while len(added) < len(people):
            while training and train[training[-1][1]] <= now:
                at, who = training.pop()
                heapq.heappush(ready, (upload[who], at, who))
            while ready and ready[0][2] in added:
                heapq.heappop(ready)
            while overall and (overall[0][2] in added or train[overall[0][2]] <= now):
                heapq.heappop(overall)
            now, _, who = min(overall[:1] + [(now + ms, at, who) for ms, at, who in ready[:1]])
            added.add(who)
            yield who, now
