"""What the docs of release 244385f told people to import and to extend."""

import pkgutil
from typing import ClassVar

import numpy as np
import pytest

from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.rules.checks import Finding
from fedsense.rules.verdicts import Reason
from fedsense.training.trainers.plain import Plain
from fedsense.wire.records import Record
from tests.core.plug_ins import ROUNDS, install, simulated

# Every path in that release's docs, README and examples.
DOCUMENTED = """
fedsense.data.inspection.inspect
fedsense.data.inspection.suggest_mapping
fedsense.data.loading.ReadOptions
fedsense.data.loading.Reader
fedsense.data.loading.load_examples
fedsense.data.problems.find_problems
fedsense.data.questions.AmbiguousInputError
fedsense.data.series.FrameReader
fedsense.errors.BadInputError
fedsense.errors.FedsenseError
fedsense.errors.UnreachableError
fedsense.export.load
fedsense.models.Dimensions
fedsense.models.yolo
fedsense.privacy.central.Calibration
fedsense.privacy.groups
fedsense.privacy.masking
fedsense.rules.defences.Defence
fedsense.spec.settings.TrainSettings
fedsense.training.trainers.plain.Plain
fedsense.wire.records.Record
fedsense_auditor.audit
fedsense_auditor.audit_bundle
fedsense_chain.compile
fedsense_chain.content.Gateway
fedsense_chain.disputes
fedsense_chain.ledger.Ledger
fedsense_chain.ledger.Ledger.code_is_ours
fedsense_chain.pages.head_of
fedsense_chain.rpc.READ_METHODS
fedsense_client.Platform
fedsense_lab.study.arms.federated
fedsense_node.edge.originals.WithEdges
fedsense_participant.audit_task
fedsense_participant.join
fedsense_participant.verification
"""


@pytest.mark.parametrize("path", DOCUMENTED.split())
def test_a_documented_path_still_imports(path):
    pkgutil.resolve_name(path)


# These three use that release's interfaces, with its names for their parameters. Never port them.


class Cautious(Plain):
    """Takes half steps, and sends no change to the first weight."""

    def prepare(self, lesson):
        def finish(change):
            change["weights"][0] = 0

        lesson.penalties.append(lambda: lesson.gradient[lesson.shared].mul_(0.5))
        lesson.finishers.append(finish)


class LongestOut:
    name: ClassVar[str] = "longest"
    needs_reference: ClassVar[bool] = False

    def measure(self, scene):
        return {"length": np.array(scene.norms)}

    def judge(self, cases, tally):
        longest = max(cases, key=lambda case: case.measurement.exact["length"])
        tally[longest.name] = tally.get(longest.name, 0) + 1
        return [Finding(Reason.TOO_LARGE if case is longest else None, False) for case in cases]


class Strict(Record):
    def checks(self, has_reference):
        return [LongestOut()]

    def aggregator(self):
        return FedAvg()


@pytest.mark.parametrize("topology", ["star", "edge"])
def test_a_trainer_and_a_defence_written_for_the_release_still_run(topology, monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, trainer={"old": Cautious}, defence={"old": Strict})
    chosen = {"trainer": {"name": "old"}, "defence": {"name": "old"}}

    fleet, records, models = simulated(tmp_path, topology, **chosen)

    moved = models[0].sections["weights"] != fleet.draft.model.sections["weights"]
    assert (moved[0], moved[1:].any()) == (False, True)
    # Each of the two edges refuses its own longest.
    count = ROUNDS * (2 if topology == "edge" else 1)
    reasons = [verdict.reason for record in records for verdict in record.decision.verdicts]
    assert reasons.count(Reason.TOO_LARGE) == count
    assert sum(records[-1].decision.tallies["longest"].values()) == count
