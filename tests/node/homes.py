"""A small task of microgrids, and their readings."""

import numpy as np

from fedsense.data.examples import Examples
from fedsense.spec.settings import TaskSettings

WINDOW = 6
SETTINGS = {
    "name": "Net demand",
    "kind": "forecast",
    "rounds": 5,
    "min_updates": 2,
    "min_participants": 4,
    "topology": "coalitions",
    "data": {"features": ["net"], "target": "net", "window": WINDOW},
    "model": {"hidden": [8]},
    "train": {"optimizer": "momentum", "lr": 0.01, "steps": 20},
    "trusted_operators": [],
}


def task_settings(**changes):
    return TaskSettings.parse(SETTINGS | changes)


def net_demand(seed, hours=400):
    noise = np.random.default_rng(seed).normal(0, 0.3, hours)
    return (1 + 2 * np.cos(np.arange(hours) * np.pi / 12) + noise).astype(np.float32)


def examples(seed):
    net = net_demand(seed)
    starts = np.arange(len(net) - WINDOW)
    return Examples(net[:, None], starts, WINDOW, np.c_[net[WINDOW - 1 : -1], net[WINDOW:]])


def write_home(path, seed):
    path.write_text("\n".join(["net", *(f"{value:.4f}" for value in net_demand(seed)), ""]))
    return path
