"""The classical detectors. Each is trained on everyone's examples, and says only yes or no."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fedsense.data.examples import Examples
from fedsense.kinds.multilabel import NONE

Values = NDArray[Any]

# The cost of each grows faster than its data, so they get a sample of at most this size.
_MOST_VALUES = 20_000_000
_MOST_TREE_VALUES = 4_000_000
_MOST_SVM_EXAMPLES = 6000
_WIDEST_VIEW = 700


@dataclass(frozen=True)
class Detector:
    # Higher is more suspicious.
    scores: Callable[[Examples], Values]
    threshold: float
    validation_accuracy: float
    choice: str


def _svm(penalty: float, *, whiten: bool) -> Any:
    # As a callable, the kernel is one matrix product. libsvm's own is many times slower.
    machine = SVC(C=penalty, kernel=rbf_kernel)
    return make_pipeline(PCA(whiten=True), machine) if whiten else machine


_CANDIDATES: dict[str, list[partial[Any]]] = {
    "logistic": [partial(LogisticRegression, C=penalty) for penalty in (0.01, 1)],
    "LDA": [partial(LinearDiscriminantAnalysis, solver="lsqr", shrinkage=s) for s in (None, 0.01)],
    "QDA": [
        partial(QuadraticDiscriminantAnalysis, solver="eigen", shrinkage=s, tol=1e-9)
        for s in (1e-4, 0.01)
    ],
    "tree": [partial(DecisionTreeClassifier, min_samples_leaf=n, random_state=0) for n in (5, 50)],
    "SVM": [partial(_svm, penalty=30, whiten=False), partial(_svm, penalty=3, whiten=True)],
}
NAMES = tuple(_CANDIDATES)


def tuned(name: str, train: Examples, validation: Examples) -> Detector:
    """The best by validation accuracy: of its settings, the steps that it sees, and thresholds."""
    return max(_fitted(name, train, validation), key=lambda each: each.validation_accuracy)


def best_threshold(scores: Values, attacked: Values) -> tuple[float, float]:
    """With the accuracy that it gives."""
    alarms, caught, thresholds = roc_curve(attacked, scores)
    accuracy = caught * attacked.mean() + (1 - alarms) * (1 - attacked.mean())
    return float(thresholds[accuracy.argmax()]), float(accuracy.max())


def _fitted(name: str, train: Examples, validation: Examples) -> Iterator[Detector]:
    columns, order = train.readings.shape[1], np.random.default_rng(0).permutation(len(train))
    centre, spread = validation.readings.mean(axis=0), validation.readings.std(axis=0)

    def view(steps: int, examples: Examples) -> Values:
        """The last step, and then the change to it from each one before."""
        rows = examples.starts[:, None] + examples.window - 1 - np.arange(steps)
        seen = ((examples.readings[rows] - centre) / np.where(spread > 0, spread, 1)).astype(float)
        seen[:, 1:] -= seen[:, :1]
        return np.asarray(seen.reshape(len(examples), -1))

    for steps in sorted({1, min(2, train.window), train.window}):
        if steps > 1 and steps * columns > _WIDEST_VIEW:
            continue
        values = _MOST_TREE_VALUES if name == "tree" else _MOST_VALUES
        sample = train.take(
            order[: _MOST_SVM_EXAMPLES if name == "SVM" else values // (steps * columns)]
        )
        inputs = view(steps, sample)
        for make in _CANDIDATES[name]:
            # With too few examples for so many values, QDA has no covariance to invert.
            with warnings.catch_warnings(action="ignore"), suppress(np.linalg.LinAlgError):
                model = make().fit(inputs, sample.targets != NONE)
                scores = partial(_scores, model, partial(view, steps))
                found = best_threshold(scores(validation), validation.targets != NONE)
                settings = ", ".join(f"{key}={value}" for key, value in make.keywords.items())
                yield Detector(
                    scores, *found, f"{steps} steps, {len(sample):,} examples, {settings}"
                )


def _scores(model: Any, view: Callable[[Examples], Values], examples: Examples) -> Values:
    batches = (view(examples.take(slice(at, at + 2000))) for at in range(0, len(examples), 2000))
    if isinstance(model, DecisionTreeClassifier):
        return np.concatenate([model.predict_proba(batch)[:, 1] for batch in batches])
    return np.concatenate([model.decision_function(batch) for batch in batches])
