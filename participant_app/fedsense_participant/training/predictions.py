"""The shared model, tried on a participant's latest readings. They never leave the machine."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples
from fedsense.data.loading import load_inputs
from fedsense.errors import BadInputError
from fedsense.kinds import CustomOutputs
from fedsense.limits import LIMITS
from fedsense.wire.records import Record
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.feeds import read_as_it_stands
from fedsense_participant.training.fine_tuning import Tuning, own_model
from fedsense_participant.training.model_choice import chosen_model

_PLAINLY = {
    "mse": "mean squared error",
    "map50": "mean average precision",
    "persistence": "assuming no change",
    "majority class": "always giving the commonest label",
}


class Predictions(Record):
    """A forecast is that for the task's whole horizon, and `at` is the time that it is for."""

    target: str
    unit: str | None
    # Rounds that went into the model.
    rounds: int
    # Times, or else the numbers of windows.
    at: list[str] | list[int]
    predicted: list[float] | list[str]
    actual: list[float | None] | list[str | None]
    # Over those windows whose outcome is known.
    metric: str
    score: float | None
    baseline_name: str
    baseline: float | None
    # Only where the owner has turned fine-tuning on.
    tuning: Tuning | None = None

    @property
    def words(self) -> str:
        if self.score is None or self.baseline is None:
            return "No outcome is known yet to compare them with."
        metric, rival = (_PLAINLY.get(name, name) for name in (self.metric, self.baseline_name))
        form = self._form
        return (
            f"After round {self.rounds:,}, its {metric} here is {self.score:{form}}, against "
            f"{self.baseline:{form}} for {rival}. You may have trained on these readings."
        )

    @property
    def tuning_words(self) -> str:
        metric = _PLAINLY.get(self.metric, self.metric)
        return self.tuning.words(metric, self._form) if self.tuning else ""

    @property
    def _form(self) -> str:
        return ".1%" if self.metric == "accuracy" else ".3g"


def predict_own(folder: TaskFolder, count: int) -> Predictions:
    # Here, so that the app starts without waiting for torch.
    from fedsense.training.evaluator import Evaluator
    from fedsense_participant.training.learner import bytes_per_example, checked_problem

    kept, spec, platform = folder.enrolment(), folder.offer.spec, folder.platform()
    data, task = spec.settings.data, platform.task(kept.task)
    problem = checked_problem(spec)
    fitting = chosen_model(folder, problem, platform.model(task.model, spec))
    model, tuning = own_model(folder, problem, fitting)
    load = partial(load_inputs, kept.data, data, categories=spec.data_schema.categories)
    examples = read_as_it_stands(load, kept.data, kept.options)
    if not len(examples):
        raise BadInputError(f"{kept.data} has no complete window to predict from")
    one = problem.kind.dataset(examples.take(slice(1)).compact()).inputs()
    count = max(min(count, LIMITS.training_bytes // bytes_per_example(problem.network(), one)), 1)
    latest = examples.take(slice(-count, None)).compact()
    predicted = Evaluator(problem, latest).predictions(model)

    kind, shown, actual = problem.kind, predicted, latest.targets
    is_known = (
        actual != ""
        if actual.dtype.kind == "U"
        else ~np.isnan(actual).any(axis=tuple(range(1, actual.ndim)))
    )
    if isinstance(kind, CustomOutputs):
        shown, actual = np.array(kind.in_words(shown)), np.array(kind.in_words(actual))
    known = np.flatnonzero(is_known)
    judged = latest.take(known)
    return Predictions(
        target=data.target or "label",
        unit=data.units.get(data.target or ""),
        rounds=task.completed,
        at=_moments(latest, len(examples), data.horizon * (data.step or 0)),
        predicted=_farthest(shown),
        actual=[v if k else None for v, k in zip(_farthest(actual), is_known, strict=True)],
        metric=kind.metric,
        score=kind.score(predicted[known], judged) if len(known) else None,
        baseline_name=kind.baseline_name,
        baseline=kind.baseline(judged) if len(known) else None,
        tuning=tuning,
    )


def _farthest(values: NDArray[Any]) -> list[Any]:
    if values.ndim == 1:
        return list(values.tolist())
    return [float(f"{value:.6g}") for value in values[:, -1]]


def _moments(latest: Examples, total: int, seconds_ahead: float) -> list[str] | list[int]:
    if latest.times is None:
        return list(range(total - len(latest) + 1, total + 1))
    ahead = latest.times + np.timedelta64(round(seconds_ahead * 1e6), "us")
    return [moment.isoformat() for moment in ahead.tolist()]
