"""A small forecasting task, and participants whose every step a test takes itself."""

import numpy as np

from fedsense.api import RoundStatusQuery
from fedsense.data.examples import Examples
from fedsense.learner import Learner
from fedsense.round.open import PlainUploads
from fedsense.spec.seeds import derive
from fedsense.spec.settings import TaskSettings
from fedsense.task.draft import draft_task
from fedsense.wire.cid import cid_of
from fedsense.wire.signatures import Signer, sign_submission
from fedsense_client import Link, Platform

WINDOW = 6


def waves(seed, count=200):
    rng = np.random.default_rng(seed)
    steps = np.arange(count + WINDOW)
    series = (np.sin(steps / 3 + rng.uniform(0, 6)) + rng.normal(0, 0.1, len(steps))).astype("f4")
    targets = np.stack([series[WINDOW - 1 : -1], series[WINDOW:]], axis=1)
    return Examples(series[:, None], np.arange(count), WINDOW, targets)


def draft(**changes):
    settings = {
        "name": "Waves",
        "kind": "forecast",
        "rounds": 2,
        "data": {"features": ["level"], "target": "level", "window": WINDOW},
        "model": {"hidden": [8]},
        "train": {"steps": 5},
        "defence": {"name": "none"},
        "trusted_operators": [],
    }
    return draft_task(TaskSettings.parse(settings | changes), waves(0), seed=1)


class ScriptedParticipant:
    """Makes and signs updates, and leaves it to the test to send them."""

    def __init__(self, number, task, spec, domain):
        self.signer = Signer(derive("participant", number))
        self.address = self.signer.address
        self.task, self.spec, self.domain = task, spec, domain
        self.learner = Learner(spec, waves(number + 1), self.address)

    def prepare(self, base, round_number, sealed=None, **changes):
        update = self.learner.update(base, round_number)
        place = (self.task, round_number, self.address)
        sealed = sealed or PlainUploads(self.spec).seal(update, self.spec.task_key, *place)
        fields = {
            "task": self.task,
            "round": round_number,
            "base_root": base.tree.root,
            "update": cid_of(sealed),
            "update_root": update.tree.root,
            "rows": self.learner.rows,
        }
        return sign_submission(self.signer, self.domain, **fields | changes), sealed


class JoinedParticipant(ScriptedParticipant):
    """One with a session on a running platform."""

    def __init__(self, number, invitation):
        link = Link.parse(invitation)
        self.platform = Platform(link)
        spec = self.platform.spec(self.platform.task(link.task).spec)
        super().__init__(number, link.task, spec, self.platform.info.domain)
        self.session = self.platform.join(link.task, self.signer, link.invitation)
        self.session.round_status(RoundStatusQuery(wait=0))

    def base_of(self, round_number):
        status = self.session.round_status(
            RoundStatusQuery(opened=round_number - 1, settled=round_number)
        )
        assert (status.opened, status.asked) == (round_number, True)
        return self.platform.model(status.model, self.spec)

    def send_update(self, round_number, **changes):
        return self.session.submit(
            *self.prepare(self.base_of(round_number), round_number, **changes)
        )


def task_with_participants(operator, count, **changes):
    """A published task and its participants. The first round waits for all of them."""
    task = operator.publish(draft(**{"min_participants": count} | changes)).id
    invitation = operator.invite(task, uses=max(count, 1)).url
    return task, [JoinedParticipant(number, invitation) for number in range(count)]
