import pytest

from fedsense.errors import BadInputError
from fedsense.rules.early_stopping import Plateau
from fedsense.spec.settings import Stopping
from fedsense.task.draft import draft_task
from tests.core.tasks import readings, settings


@pytest.mark.parametrize(
    ("goal", "scores", "last"),
    [
        ("higher", [500, 600, 590, 700, 700, 650, 900], 6),
        ("lower", [900, 800, 850, 799, 100], 4),
        # Gains that are each too small add up.
        ("higher", [1000, 1006, 1012, 1018, 1024], None),
    ],
)
def test_a_task_ends_after_so_many_rounds_without_a_gain(goal, scores, last):
    plateau, reached = Plateau(Stopping(patience=2, min_gain_percent=1, goal=goal)), []
    for score in scores:
        plateau.observe(score)
        reached.append(plateau.is_reached)
    assert (reached.index(True) + 1 if any(reached) else None) == last


def test_the_goal_is_published_and_stopping_needs_reference_data():
    draft = draft_task(settings(stopping={"patience": 2}), readings(1), seed=1)
    assert draft.definition.settings.stopping.goal == "higher"
    data = {"features": ["a", "b"], "target": "y", "window": 4, "reference_rows": 0}
    with pytest.raises(BadInputError, match=r"data\.reference"):
        draft_task(settings(stopping={"patience": 2}, data=data), readings(1), seed=1)
