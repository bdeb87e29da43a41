"""A job on Flower's deprecated `start_server`, its fastest path. Takes the job's folder."""

import multiprocessing
import sys
from typing import Any

from flwr.client import NumPyClient, start_client
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

from fedsense_benchmarks.peers.job import ROWS, Job

_ADDRESS = "127.0.0.1:8080"


class _Client(NumPyClient):  # type: ignore[misc]
    def __init__(self, job: Job, number: int) -> None:
        self._train = job.trainer(number)

    def fit(self, parameters: Any, config: Any) -> Any:
        return self._train(parameters), ROWS, {}


def _take_part(job: Job, number: int) -> None:
    client = _Client(job, number).to_client()
    start_client(server_address=_ADDRESS, client=client, insecure=True, max_retries=20)


def _serve(job: Job) -> None:
    # As for our own agents.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["flwr.client", "flwr.server", "torch._dynamo"])
    for number in range(job.clients):
        context.Process(target=_take_part, args=(job, number), daemon=True).start()
    strategy = FedAvg(
        fraction_evaluate=0.0,
        min_fit_clients=job.clients,
        min_available_clients=job.clients,
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters(job.initial_model()),
        evaluate_fn=job.note_round,
    )
    config = ServerConfig(num_rounds=job.rounds)
    start_server(server_address=_ADDRESS, config=config, strategy=strategy)


if __name__ == "__main__":
    _serve(Job.read(sys.argv[1]))
