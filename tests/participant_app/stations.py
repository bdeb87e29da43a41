"""A small weather task on a running platform, and the files of stations that join it."""

import time
from datetime import datetime, timedelta

import numpy as np

from fedsense.data.loading import load_examples
from fedsense.spec.settings import TaskSettings
from fedsense.task.draft import draft_task
from fedsense_ops.operators import acting_as

SETTINGS = {
    "name": "Street temperature",
    "description": "Forecast the temperature an hour ahead.",
    "kind": "forecast",
    "rounds": 2,
    "min_updates": 1,
    "min_participants": 1,
    "data": {
        "time": "time",
        "step": "1h",
        "features": ["temperature", "humidity"],
        "target": "temperature",
        "units": {"temperature": "°C"},
        "window": 6,
    },
    "model": {"hidden": [8]},
    "train": {"steps": 20},
    "trusted_operators": [],
}


def write_station(
    path, hours=300, *, seed=1, header="time,temperature,humidity", fahrenheit=False, clock=None
):
    rng = np.random.default_rng(seed)
    day = np.sin(np.arange(hours) * 2 * np.pi / 24)
    celsius = 14 + 6 * day + np.cumsum(rng.normal(0, 0.15, hours))
    temperature = celsius * 1.8 + 32 if fahrenheit else celsius
    humidity = 60 - 15 * day + rng.normal(0, 2, hours)
    times = [datetime(2025, 3, 1) + timedelta(hours=hour) for hour in range(hours)]
    rows = [
        f"{at:{clock or '%Y-%m-%d %H:%M'}},{degrees:.2f},{percent:.1f}"
        for at, degrees, percent in zip(times, temperature, humidity, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *rows, ""]))
    return path


class Published:
    """A task of a new operator, with `id` and `url`. With no `folder`, it has no reference."""

    def __init__(self, settings, folder, uses=10, **changes):
        self._settings, self._operator = settings, f"operator-{time.time_ns()}"
        task = TaskSettings.parse(SETTINGS | changes)
        file = folder and write_station(folder / "reference.csv", seed=0)
        reference = file and load_examples(file, task.data)
        with self.operator() as platform:
            self.id = platform.publish(draft_task(task, reference, seed=1)).id
            self.url = platform.invite(self.id, uses=uses).url

    def operator(self):
        return acting_as(self._settings, self._operator)

    def stop(self):
        with self.operator() as platform:
            if not platform.task(self.id).status.is_over:
                platform.stop(self.id)


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found
