"""`python -m tests.released.make.rules_2` writes the bundle of rules version 2, on today's code."""

import json
import tempfile
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from fedsense.learner import Learner
from fedsense.wire.layout import WEIGHTS
from fedsense_auditor import audit_bundle, export_bundle
from fedsense_auditor.keys import KeyFile
from fedsense_chain.ipfs import IpfsStore
from fedsense_ops.services import chain, control
from fedsense_platform.settings import Settings
from tests.auditor import coordinator
from tests.chain.world import World
from tests.core.tasks import readings
from tests.released.stored import RULES_2

HONEST = [readings(at, count=200 + 50 * at) for at in range(5)]
LAST = HONEST[-1]
# For each round, the last person's readings, and what each person multiplies its update by.
ROUNDS = [
    (readings(4, flipped=0.5), [1] * 5),
    (HONEST[0], [1] * 5),
    (replace(LAST, readings=LAST.readings * 1000), [1, 1, 1, 3, 1]),
    (LAST.take([0] * 200), [1, 1, 1, 20, 1]),
    (LAST, [-5] * 5),
    (LAST, [1, 1, -2, 1, 1]),
    (LAST, [1, 40, 40, 1, 40]),
]


def play(task, last, factors):
    places = {person.address: at for at, person in enumerate(task.people)}

    class Scaling(Learner):
        def change(self, base, round_number):
            change = super().change(base, round_number)
            return change | {WEIGHTS: change[WEIGHTS] * factors[places[self.address]]}

    task.readings_of = lambda person: [*HONEST[:-1], last][places[person.address]]
    with patch.object(coordinator, "Learner", Scaling):
        task.run_round()


def main():
    changes = {"model": {"hidden": [16]}, "selection": {"threshold_percent": 0}}
    draft = coordinator.small_draft(rounds=len(ROUNDS), **changes)
    with tempfile.TemporaryDirectory() as home, control.stores(Settings.load(home)) as settings:
        world = World(settings.chain_url, partial(chain.fund, settings.chain_url))
        store = IpfsStore(settings.ipfs_url, settings.ipfs_token, offline=True)
        task = coordinator.Coordinator(world, store, draft)
        for each in ROUNDS:
            play(task, *each)
        live = export_bundle(RULES_2, task.ledger, store, task.task, key=task.key)
    result = audit_bundle(RULES_2, key=task.key, head=live.head)
    assert result.ok, result.findings
    RULES_2.with_suffix(".key").write_bytes(KeyFile(sealing=task.key.secret.hex()).to_bytes())
    checks = {check.name: check.outcome for check in result.checks}
    found = {"head": result.head, "rounds": result.rounds, "checks": checks}
    RULES_2.with_suffix(".json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
