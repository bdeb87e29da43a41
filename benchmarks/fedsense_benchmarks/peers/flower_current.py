"""A job as a Flower App, on a SuperLink with a SuperNode a client. Takes the job's folder."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

from fedsense_benchmarks.peers.job import ROWS, Job

_HOST, _PORT, _FIRST_NODE_PORT = "127.0.0.1", 8000, 9100
_PROJECT = """
[project]
name = "bench"
version = "1.0.0"

[tool.flwr.app]
publisher = "fedsense"
components = {{serverapp = "app:server", clientapp = "app:client"}}
config = {{folder = {folder}}}
"""
_CONNECTIONS = f"""
[superlink]
default = "bench"

[superlink.bench]
address = "{_HOST}:{_PORT}"
insecure = true
"""


def _train(message: Any, context: Any) -> Any:
    train = Job.read(context.run_config["folder"]).trainer(context.node_config["partition-id"])
    arrays = ArrayRecord(train(message.content["arrays"].to_numpy_ndarrays()))
    content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": ROWS})})
    return Message(content, reply_to=message)


def _serve(grid: Any, context: Any) -> None:
    job = Job.read(context.run_config["folder"])
    everyone = {"min_train_nodes": job.clients, "min_available_nodes": job.clients}
    FedAvg(fraction_evaluate=0.0, **everyone).start(
        grid, ArrayRecord(job.initial_model()), job.rounds, evaluate_fn=job.note_round
    )


client = ClientApp()
client.train()(_train)
server = ServerApp()
server.main()(_serve)


def _deploy(job: Job) -> None:
    """What it starts ends with it, as the first process of a namespace."""
    app, home = Path(job.folder, "app"), Path(os.environ["FLWR_HOME"])
    app.mkdir()
    shutil.copy(__file__, app / "app.py")
    (app / "pyproject.toml").write_text(_PROJECT.format(folder=json.dumps(job.folder)))
    (home / "config.toml").write_text(_CONNECTIONS)

    link = subprocess.Popen(
        ["flower-superlink", "--insecure", "--disable-runtime-dependency-installation"]
    )
    while link.poll() is None and not _listens():
        time.sleep(0.1)
    for number in range(job.clients):
        own = [f"--port={_FIRST_NODE_PORT + number}", f"--node-config=partition-id={number}"]
        subprocess.Popen(["flower-supernode", "--insecure", f"--superlink={_HOST}:{_PORT}", *own])
    subprocess.run(["flwr", "run", app, "bench", "--stream"], check=True)


def _listens() -> bool:
    with socket.socket() as probe:
        return not probe.connect_ex((_HOST, _PORT))


if __name__ == "__main__":
    _deploy(Job.read(sys.argv[1]))
