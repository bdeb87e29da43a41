"""Shorthand for reading one column of a file through the public functions."""

from datetime import datetime, timedelta

from fedsense.data.loading import load_inputs
from fedsense.spec.data import DataSettings, ReadOptions

START = datetime(2024, 1, 30, 22)


def hours(count, start=START):
    return [start + timedelta(hours=hour) for hour in range(count)]


def task(name="power", **settings):
    return DataSettings(**{"time": "time", "features": name, "target": name} | settings)


def read(path, data=None, **options):
    """The time and value of each step."""
    examples = load_inputs(path, data or task(), ReadOptions(**options))
    values = [round(float(value), 3) for value in examples.inputs()[:, -1, 0]]
    return (
        values
        if examples.times is None
        else list(zip(examples.times.tolist(), values, strict=True))
    )
