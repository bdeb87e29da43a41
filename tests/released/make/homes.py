"""`homes.py FOLDER` runs tasks with the `fedsense` command, and keeps all that they leave."""

import json
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

from fedsense_client import Platform
from fedsense_participant.home import Home

FEDSENSE = Path(sys.executable).with_name("fedsense")
# The last has a privacy budget, which its one task uses up.
PEOPLE, FRUGAL = ("north", "east", "south"), "west"
TASK = """
name = "Street temperature"
kind = "forecast"
min_updates = 2

[data]
time = "time"
step = "1h"
features = ["temperature", "humidity"]
target = "temperature"
window = 6
horizon = 2
reference = "reference.csv"
reference_rows = 100

[model]
hidden = [8]

[train]
lr = 0.01
steps = 20
"""


def fedsense(*arguments, home="platform"):
    command = [FEDSENSE, *map(str, arguments), "--home", home, "--json"]
    return json.loads(subprocess.check_output(command))


def write_readings(path, seed, hours=400):
    rng, start = np.random.default_rng(seed), np.datetime64("2019-05-01T00:00")
    day = np.sin(np.arange(hours) * np.pi / 12)
    temperature = 14 + rng.normal(0, 1) + 5 * day + rng.normal(0, 0.6, hours)
    humidity = 60 - 15 * day + rng.normal(0, 3, hours)
    lines = (
        f"{start + np.timedelta64(at, 'h')},{temperature[at]:.2f},{humidity[at]:.1f}"
        for at in range(hours)
    )
    path.write_text("\n".join(["time,temperature,humidity", *lines, ""]))


def publish(*overrides):
    options = [word for each in overrides for word in ("--set", each)]
    task = fedsense("task", "publish", "task.toml", "--yes", *options)["id"]
    return task, fedsense("task", "invite", task)["url"]


def join(link, name):
    options = ["--data", f"{name}.csv", "--headless", "--home", name]
    return subprocess.Popen([FEDSENSE, "join", link, *options], stdout=subprocess.DEVNULL)


def until(condition):
    give_up = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def receipts(name, task):
    joined = [it for it in Home(name).tasks() if it.enrolment().task == task]
    return sum(len(it.receipts) for it in joined)


def statuses(name):
    for folder in Home(name).tasks():
        status = fedsense("participant", "status", folder.name, home=name)
        del status["data"]
        yield status


def finish(link, names):
    for agent in [join(link, name) for name in names]:
        assert agent.wait(200) == 0


def leave_under_way(platform, task, link):
    """Two rounds settle. The third has two of its three receipts when the machines go off."""
    agents = [join(link, name) for name in PEOPLE]
    try:
        until(lambda: platform.task(task).settled == 2)
        time.sleep(2)
        agents[-1].send_signal(signal.SIGSTOP)
        until(lambda: [receipts(name, task) for name in PEOPLE] == [3, 3, 2])
        time.sleep(2)
    finally:
        for agent in agents:
            agent.kill()
            agent.wait()


def run(folder):
    platform = Platform(fedsense("up")["url"])
    finished, link = publish("rounds=3")
    finish(link, PEOPLE)
    fedsense("participant", "claim", home=PEOPLE[0])
    fedsense("task", "export", finished)
    shutil.copy(next(Path().glob("task-*.safetensors")), folder / "model.safetensors")

    fedsense("participant", "budget", 4, home=FRUGAL)
    private = ["privacy.mode='local'", "privacy.epsilon=4", "min_participants=2"]
    _, link = publish("rounds=2", *private)
    finish(link, [PEOPLE[1], FRUGAL])

    under_way, link = publish("rounds=4", "round_every=6")
    auditor = fedsense("auditor", "new", "auditor.key")["id"]
    fedsense("auditor", "grant", under_way, auditor, "--deposit")
    leave_under_way(platform, under_way, link)

    facts = {
        "invitation": link,
        "token": fedsense("operator", "token")["token"],
        "heads": [fedsense("audit", task, "--full")["heads"] for task in (1, 2, 3)],
        "people": {name: list(statuses(name)) for name in (*PEOPLE, FRUGAL)},
        "budget": fedsense("participant", "budget", home=FRUGAL),
    }
    (folder / "homes.json").write_text(json.dumps(facts, indent=1) + "\n")
    fedsense("backup", folder / "platform-backup.zip")
    fedsense("backup", folder / "participant-backup.zip", home=FRUGAL)


def main(folder):
    for seed, name in enumerate(("reference", *PEOPLE, FRUGAL)):
        write_readings(Path(f"{name}.csv"), seed)
    Path("task.toml").write_text(TASK)
    write_readings(folder / "readings.csv", 9, hours=30)
    try:
        run(folder)
    finally:
        fedsense("down")
    model, readings = folder / "model.safetensors", folder / "readings.csv"
    predictions = subprocess.check_output([FEDSENSE, "predict", model, readings, "--csv", "-"])
    (folder / "predictions.csv").write_bytes(predictions)

    def kept(member):
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return (
            None if member.name.startswith(("platform/logs", "platform/run", "task-")) else member
        )

    with tarfile.open(folder / "homes.tar.xz", "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=kept)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(target)
