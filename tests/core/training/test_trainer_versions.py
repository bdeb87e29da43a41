from fedsense.learner import Learner
from fedsense.spec.versions import RULES_VERSIONS, newest_rules
from fedsense.task.draft import draft_task, reference_evaluator
from fedsense.training.local_trainer import LocalTrainer
from fedsense.training.trainers.plain import Plain
from tests.core.tasks import address, readings, settings


class Idle(Plain):
    def prepare(self, training):
        training.step = lambda: None


def test_a_task_keeps_the_trainer_of_its_rules_version(monkeypatch):
    def moves(draft):
        """For a participant, and for a check that trains on the reference data."""
        reference = reference_evaluator(draft.definition, draft.reference)
        trainers = (
            Learner(draft.definition, readings(1), address(0)),
            LocalTrainer(reference.problem, reference.examples, ()),
        )
        return [each.change(draft.model, 1)["weights"].any() for each in trainers]

    old = draft_task(settings(), readings(0), 1)
    changes = {"trainer": {"fedavg": f"{__name__}:Idle"}}
    monkeypatch.setitem(RULES_VERSIONS, newest_rules() + 1, changes)
    assert moves(old) == [True, True]
    assert moves(draft_task(settings(), readings(0), 1)) == [False, False]
