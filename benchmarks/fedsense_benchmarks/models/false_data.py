"""Detectors side by side, on a later period whose attacks none of them has seen."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.metrics import f1_score, precision_score, roc_auc_score

from fedsense.data.examples import Examples, concatenate
from fedsense.data.loading import load_examples
from fedsense.errors import BadInputError
from fedsense.kinds.multilabel import NONE, Multilabel
from fedsense.spec.data import DataSettings
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.model import Floats
from fedsense_benchmarks.models import classical_detectors
from fedsense_benchmarks.models.classical_detectors import Values
from fedsense_lab.fleet import Fleet
from fedsense_lab.grid.network import Network

_SIZES = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


@dataclass(frozen=True, eq=False)
class Period:
    """A record's examples, and the row with which each ends."""

    examples: Examples
    rows: pl.DataFrame

    @classmethod
    def read(cls, path: Path, data: DataSettings) -> Self:
        examples = load_examples(path, data)
        rows = pl.read_parquet(path)[data.window - 1 :: data.stride]
        if len(rows) != len(examples) or not {"size", "outage", "swing"} <= {*rows.columns}:
            raise BadInputError(f"{path} is not as `fedsense example-data grid` wrote it")
        return cls(examples, rows)


class DetectorComparison:
    """`folder` is one that `fedsense example-data grid` wrote."""

    def __init__(self, fleet: Fleet, folder: Path) -> None:
        definition = fleet.draft.definition
        self._fleet, self._problem = fleet, Problem(definition.settings, definition.data_schema)
        self._validation, self._test, self._faint = (
            Period.read(folder / f"{name}.parquet", definition.settings.data)
            for name in ("reference", "test", "faint")
        )

    def model(self, floats: Floats) -> dict[str, float]:
        """It raises an alarm whenever it names a bus, as `fedsense predict` does."""
        problem = self._problem
        test = Evaluator(problem, self._test.examples)
        outputs, targets = test.outputs(floats), test.dataset.targets.numpy() > 0
        named, faint = outputs.numpy() > 0, Evaluator(problem, self._faint.examples).outputs(floats)
        scores = {self._test: outputs.amax(dim=1).numpy(), self._faint: faint.amax(dim=1).numpy()}
        attacked = targets.any(axis=1)
        return self._figures(scores.__getitem__, 0) | {
            "F1 of the buses named": f1_score(targets, named, average="micro"),
            "attacks with all buses right": (named == targets)[attacked].all(axis=1).mean(),
        }

    def baseline(self, name: str) -> tuple[dict[str, float], str]:
        """With what tuning chose."""
        train = concatenate([site.train for site in self._fleet.active])
        found = classical_detectors.tuned(name, train, self._validation.examples)
        figures = self._figures(lambda period: found.scores(period.examples), found.threshold)
        return figures, found.choice

    def residual_test(self) -> dict[str, float]:
        """It is told which branch is out, as a control centre's estimator would be."""
        network = Network(sum(name.startswith("P") for name in self._test.rows.columns))

        def residuals(period: Period) -> Values:
            readings = period.rows[network.meters].to_numpy().astype(float)
            return network.residuals(readings, period.rows["outage"].to_numpy() - 1)

        return self._figures(residuals, network.residual_limit)

    def _figures(self, scores_of: Callable[[Period], Values], threshold: float) -> dict[str, Any]:
        rows, attacked = self._test.rows, self._test.examples.targets != NONE
        scores = scores_of(self._test)
        alarms = scores >= threshold
        figures = {
            "accuracy": np.mean(alarms == attacked),
            "precision": precision_score(attacked, alarms, zero_division=0),
            "recall": alarms[attacked].mean(),
            "F1": f1_score(attacked, alarms),
            "AUC": roc_auc_score(attacked, scores),
            "false alarms": alarms[~attacked].mean(),
            "false alarms with a branch out": alarms[
                ~attacked & (rows["outage"] > 0).to_numpy()
            ].mean(),
            "false alarms at a swing": alarms[~attacked & rows["swing"].to_numpy()].mean(),
        }
        # Only single buses are attacked in training too, and then never by the same amount.
        several = np.array(
            [len(Multilabel.labels_in(at)) > 1 for at in self._test.examples.targets]
        )
        figures["recall on unseen sets of buses"] = alarms[several].mean()
        sizes = np.concatenate([rows["size"], self._faint.rows["size"]])
        alarms = np.concatenate([alarms, scores_of(self._faint) >= threshold])
        for low, high in pairwise(_SIZES):
            figures[f"recall at {low:.0%} to {high:.0%}"] = alarms[
                (low <= sizes) & (sizes < high)
            ].mean()
        return figures
