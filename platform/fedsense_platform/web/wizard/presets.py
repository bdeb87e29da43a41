"""The templates that a task starts from."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    title: str
    blurb: str
    # What the operator is asked to upload.
    needs: str
    # The usual name of the column to predict.
    target: str
    # The step to average readings onto, in seconds. Without one, the task labels its examples.
    step: float | None
    # The form's first values, by their keys in a task file.
    values: dict[str, str]
    # Settings that the form does not show.
    fixed: dict[str, Any] = field(default_factory=dict)

    @property
    def forecasts(self) -> bool:
        return self.step is not None


_HOUR = 3600

PRESETS = {
    "air": Preset(
        title="Air quality",
        blurb="Forecast the next hour's pollution from cheap particle sensors.",
        needs="a few weeks of one trusted monitor's readings, with their times",
        target="pm2.5",
        step=_HOUR,
        values={"name": "Air quality, next hour", "data.window": "10", "data.transform": "log1p"},
        fixed={"train.steps": 50, "train.loss": "huber"},
    ),
    "weather": Preset(
        title="Weather",
        blurb="Forecast the next three hours' temperature from home weather stations.",
        needs="a few weeks of one station's readings, with their times",
        target="temperature",
        step=_HOUR,
        values={"name": "Temperature, next three hours", "data.window": "6", "data.horizon": "3"},
        fixed={"train.steps": 50, "data.calendar": ["hour"]},
    ),
    "energy": Preset(
        title="Energy use",
        blurb="Forecast a household's demand from a day of its meter's readings.",
        needs="a few weeks of one meter's readings, with their times",
        target="consumption",
        step=_HOUR,
        values={"name": "Energy use, next hour", "data.window": "24"},
        fixed={"train.steps": 50, "data.calendar": ["hour", "weekday"]},
    ),
    "series": Preset(
        title="Any series",
        blurb="Forecast any column of numbers from its recent past.",
        needs="some hundreds of consecutive readings",
        target="value",
        step=0,
        values={"name": "Next reading", "data.window": "10"},
        fixed={"train.steps": 50},
    ),
    "motion": Preset(
        title="Activity from motion",
        blurb="Name what someone is doing from a few seconds of a phone's accelerometer.",
        needs="consecutive readings of every activity, with a column that names it",
        target="activity",
        step=None,
        values={
            "name": "Activity from motion",
            "data.window": "100",
            "data.stride": "25",
            "model.type": "cnn",
        },
        fixed={"train.epochs": 1},
    ),
    "rows": Preset(
        title="Label each row",
        blurb="Sort single readings into classes, such as sound and faulty.",
        needs="some hundreds of rows of every class, with a column that names it",
        target="label",
        step=None,
        values={"name": "Label each reading"},
        fixed={"train.epochs": 1},
    ),
}
