"""Task files and changes to them, which between them take every method that runs a network."""

import shutil

import numpy as np
import polars as pl

from fedsense.models import MODELS
from fedsense.rules.defences import DEFENCES
from fedsense.rules.payout import PAYOUTS
from fedsense.spec.task_file import read_task_file
from fedsense.templates import template
from fedsense.training.trainers import TRAINERS
from fedsense_lab.demo import write_demo
from fedsense_lab.fleet import assemble_fleet
from tests.core.detect.scenes import write_scenes
from tests.public_data import dataset, scenario

FAULTS = """
name = "Faults"
kind = "multilabel"
data = { features = ["x", "y"], target = "faults", window = 4 }
train = { lr = 0.02, steps = 20 }
fleet = { files = "faults.csv", partition = "rows", size = 4 }
"""


def weather(folder):
    return write_demo(folder), ["fleet.size=5", 'fleet.attackers=[{attack="sensor-bias"}]']


def faults(folder):
    rng = np.random.default_rng(0)
    struck = rng.random((6000, 2)) < 0.3
    x, y = (rng.normal(0, 0.3, struck.shape) + struck).T
    names = np.array(["none", "a", "b", "a+b"])[struck @ [1, 2]]
    pl.DataFrame({"x": x, "y": y, "faults": names}).write_csv(folder / "faults.csv")
    (folder / "task.toml").write_text(FAULTS)
    return folder / "task.toml", []


def scenes(folder):
    for seed, (role, count) in enumerate({"train": 192, "reference": 20, "test": 12}.items()):
        write_scenes(folder / "data/road_vehicles" / role, count, seed)
    (folder / "task.toml").write_text(template("road-vehicles").text)
    return folder / "task.toml", ["fleet.size=3", "data.image_size=64"]


def roads(folder):
    """Only drift is judged, so the same videos may serve in every role."""
    source = dataset("road_vehicles")
    (folder / "task.toml").write_text(template("road-vehicles").text)
    for role in ("train", "reference", "test"):
        shutil.copytree(
            source / ("train" if role == "train" else "valid"), folder / "data/road_vehicles" / role
        )
        shutil.copy(source / "data.yaml", folder / "data/road_vehicles" / role)
    return folder / "task.toml", ["fleet.size=3"]


def public(name, needs, *changes):
    return lambda folder: (scenario(name, needs, folder), list(changes))


beijing = public(
    "beijing", "beijing_air", 'fleet.files="../data/beijing_air/*_[CD]*"', "min_updates=3"
)
motion = public("motion", "motionsense", 'fleet.files="../data/motionsense/subject_0[2-6]*"')
mnist = public("mnist", "mnist", 'fleet.files="../data/mnist/t10k-images*"', "fleet.size=6")

CNN, LSTM = 'model={type="cnn"}', 'model={type="lstm"}'
LOCAL, TRUST = 'privacy.mode="local"', 'defence.name="fltrust"'

SCENARIOS = {
    "roads": (roads,),
    "scenes": (scenes, "train.steps=20"),
    "scenes-bfloat16": (scenes, "train.steps=20", 'model.precision="bfloat16"'),
    "scenes-fltrust": (scenes, TRUST),
    "beijing": (beijing, "rounds=20"),
    "beijing-lstm": (beijing, LSTM, "rounds=20"),
    "weather-lstm": (weather, LSTM, "rounds=20"),
    "beijing-fltrust": (beijing, TRUST),
    "motion": (motion, "rounds=20"),
    "motion-lstm": (motion, LSTM, "rounds=20"),
    "motion-fltrust": (motion, TRUST),
    "beijing-gru": (beijing, 'model={type="gru"}', "rounds=20"),
    "mnist": (mnist, "rounds=20"),
    "mnist-wide": (mnist, "model.hidden=[1000]"),
    "mnist-cnn": (mnist, CNN, "rounds=5"),
    "weather-cnn": (weather, CNN, "rounds=20"),
    "mnist-cnn-roni": (mnist, CNN, 'defence.name="roni"'),
    "mnist-shapley": (mnist, 'payout.name="shapley"'),
    "mnist-local": (mnist, CNN, LOCAL),
    **{f"model-{it}": (faults, f'model.type="{it}"') for it in MODELS.names() if it != "yolo11n"},
    **{f"defence-{it}": (weather, f'defence.name="{it}"') for it in DEFENCES.names()},
    **{
        f"trainer-{it}": (weather, f'trainer.name="{it}"')
        for it in TRAINERS.names()
        if it != "fedavg"
    },
    **{
        f"payout-{it}": (weather, f'payout.name="{it}"')
        for it in PAYOUTS.names()
        if it != "marginal"
    },
    **{
        f"local-{it}": (weather, LOCAL, f'model={{type="{it}", hidden=[7, 33]}}')
        for it in ("mlp", "cnn", "gru")
    },
    "central": (weather, 'privacy.mode="central"'),
    "masks": (weather, "privacy.secure_aggregation=true"),
    "momentum": (weather, 'train.optimizer="momentum"', 'codec.name="topk"'),
    "head": (weather, LSTM, 'sharing="head"'),
    "share-head": (weather, CNN, 'sharing="train-all-share-head"'),
    "edge": (weather, 'topology="edge"', "fleet.size=6"),
    "forks": (weather, LSTM, 'topology="forks"'),
    "coalitions": (weather, 'topology="coalitions"', 'data.units.temp="kW"'),
}


def task_of(name, folder):
    """A task file, and the changes to make to it."""
    write, *changes = SCENARIOS[name]
    file, usual = write(folder)
    return file, ["rounds=3", *usual, *changes]


def fleet_of(name, folder):
    return assemble_fleet(read_task_file(*task_of(name, folder)))
