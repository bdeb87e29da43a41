"""Small models, trained for a moment on a daily wave."""

import math
from datetime import timedelta

from fedsense.data.loading import load_examples
from fedsense.export import ExportedModel
from fedsense.spec.settings import TaskSettings
from fedsense.task.draft import draft_task
from fedsense.training.local_trainer import LocalTrainer
from fedsense.training.problem import Problem
from fedsense.wire.model import Model
from tests.core.data.reading import START


def level(hour):
    return 50 + 20 * math.sin(hour * math.pi / 12)


def write_readings(path, count=240, header="time,temp (°C),wind,sky", convert=float):
    rows = [
        f"{START + timedelta(hours=hour)},{convert(level(hour))},{hour * 7 % 11},"
        + ("=sun" if level(hour) > 51 else "rain")
        for hour in range(count)
    ]
    path.write_text("\n".join([header, *rows, ""]), encoding="utf-8")
    return path


def train(path, kind="forecast", model="mlp", steps=20, **data):
    """The exported model, and the definition and fixed-point model that it was made from."""
    defaults = {"time": "time", "step": "1h", "features": ["temp"], "target": "temp", "window": 7}
    table = {
        "name": "wave",
        "kind": kind,
        "data": defaults | data,
        "model": {"type": model, "hidden": [16, 16]},
        "train": {"steps": steps, "lr": 0.01},
    }
    settings = TaskSettings.parse(table)
    examples = load_examples(path, settings.data)
    draft = draft_task(settings, examples, seed=1)
    trainer = LocalTrainer(Problem(settings, draft.definition.data_schema), examples, (1,))
    change = trainer.change(draft.model, 1)
    trained = Model.from_floats({name: draft.model.floats[name] + change[name] for name in change})
    return ExportedModel.of(draft.definition, trained), draft.definition, trained
