from dataclasses import replace

import numpy as np
import pytest

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.task.draft import draft_task
from fedsense.training.evaluator import Evaluator
from fedsense.training.personal import personalise, split, with_local_state
from tests.core.tasks import LearningTask, readings, settings


@pytest.fixture(scope="module")
def task():
    task = LearningTask()
    for _ in range(3):
        task.advance([0] * 3)
    return task


def shifted(seed):
    """From a sensor that reads high."""
    usual = readings(seed, 1000)
    return replace(usual, readings=usual.readings + 0.5)


def test_the_gain_that_is_shown_holds_on_readings_that_come_later(task):
    problem, model = task.reference.problem, task.state.model
    personal, later = personalise(problem, model, shifted(1), {}), Evaluator(problem, shifted(2))
    assert personal.gain.helps
    assert personal.gain.tuned > personal.gain.untuned + 0.15
    assert later.score(personal.floats) == pytest.approx(personal.gain.tuned, abs=0.05)
    assert later.score(model.floats) == pytest.approx(personal.gain.untuned, abs=0.05)


def test_the_shared_model_stays_where_tuning_does_not_help_on_what_was_held_back(task):
    own, model = readings(1, 1000), task.state.model
    held_back = np.isin(own.starts, split(own, 0)[2].starts)
    misleading = replace(own, targets=np.where(held_back, own.targets, "high"))
    personal = personalise(task.reference.problem, model, misleading, {})
    assert personal.gain.tuned < personal.gain.untuned
    assert np.array_equal(personal.floats["weights"], model.floats["weights"])


def test_a_backbone_of_ones_own_is_not_counted_as_a_gain_of_tuning():
    chosen = settings(sharing="train-all-share-head", train={"lr": 0.02, "steps": 100})
    draft, own = draft_task(chosen, readings(0, 200), seed=1), shifted(1)
    learner = Learner(draft.definition, own, "0x" + "1" * 40)
    learner.change(draft.model, 1)
    gain = personalise(learner.problem, draft.model, own, learner.kept).gain
    judge = Evaluator(learner.problem, split(own, 0)[2])
    assert gain.untuned == judge.score(with_local_state(draft.model, learner.kept))
    assert gain.untuned > judge.score(draft.model.floats)


def test_no_two_parts_share_a_reading_or_an_outcome():
    series = Examples(np.zeros((2020, 1), np.float32), np.arange(2000), 10, np.zeros((2000, 4)))
    used = [set((part.starts[:, None] + np.arange(13)).flat) for part in split(series, 3)]
    assert sum(map(len, used)) == len(set.union(*used)) > 1900
    with pytest.raises(BadInputError, match="too few"):
        split(series.take(slice(60)), 3)
