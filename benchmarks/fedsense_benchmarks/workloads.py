"""The work that benchmarks give to a platform, and the agents that do it."""

import math
import multiprocessing
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fedsense.api import RoundInfo
from fedsense.data.examples import Examples
from fedsense.data.loading import load_examples
from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.spec.published import TaskDefinition
from fedsense.spec.seeds import generator
from fedsense.spec.settings import TaskSettings
from fedsense.task.draft import Draft, draft_task
from fedsense.training import data_sketch
from fedsense.wire.layout import DATA_SKETCH, WEIGHTS
from fedsense.wire.model import Floats, Model
from fedsense.wire.signatures import Signer
from fedsense.wire.update import Update
from fedsense_benchmarks.peers.job import ROWS
from fedsense_benchmarks.peers.plain import BATCH_SIZE, CLASSES, LEARNING_RATE, PIXELS
from fedsense_client import Platform
from fedsense_lab.runner import AgentFactory, AgentSpec, run_agents
from fedsense_participant.agent import Event, EventKind

SMALL_HIDDEN = 128
# 2.5 million parameters: 10 MB in float32.
LARGE_HIDDEN = 3145

_DRIFT = 1e-4


@dataclass(frozen=True, eq=False)
class Workload:
    """An MLP on images. Each agent trains on its share, or where there are none does not train."""

    hidden: int
    agents: int
    reference: Examples
    shares: Sequence[Examples] = ()
    # Keys of the task file, in place of their defaults.
    settings: Mapping[str, Any] = field(default_factory=dict)

    def draft(self, rounds: int) -> Draft:
        everyone: dict[str, Any] = {
            "min_participants": self.agents,
            "min_updates": min(self.agents, 3),
        }
        return draft_task(
            task_settings(self.hidden, rounds, **everyone, **self.settings), self.reference, seed=1
        )

    def factories(self, definition: TaskDefinition, processes: int) -> list[AgentFactory]:
        places = [range(first, self.agents, processes) for first in range(processes)]
        if not self.shares:
            return [partial(_random_agents, definition, own) for own in places if own]
        return [
            partial(_learners, definition, [self.shares[at] for at in own]) for own in places if own
        ]

    def run(
        self, platform: Platform, rounds: int, processes: int, on_round: Callable[[int], None]
    ) -> list[RoundInfo]:
        """Agents have new keys, so that no earlier run gives them a reputation or a balance."""
        # Their processes share one import of torch. Its optimisers load `_dynamo` when first used.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__, "torch._dynamo"])
        draft = self.draft(rounds)
        # This process only watches.
        factories: list[AgentFactory] = [list, *self.factories(draft.definition, processes)]
        task = run_agents(draft, factories, self.agents, platform, on_round, context)
        return platform.rounds(task.id)


def task_settings(hidden: int, rounds: int, **more: Any) -> TaskSettings:
    """The filter, payout, selection and codec are the defaults."""
    table = {
        "name": "Benchmark",
        "kind": "classify",
        "rounds": rounds,
        "data": {"format": "idx", "reference_rows": ROWS},
        "model": {"type": "mlp", "hidden": [hidden]},
        "train": {"optimizer": "sgd", "lr": LEARNING_RATE, "batch_size": BATCH_SIZE, "epochs": 1},
    }
    return TaskSettings.parse(table | more)


def mnist_file(folder: Path, part: str = "train") -> Path:
    path = folder / f"{part}-images-idx3-ubyte.gz"
    if not path.is_file():
        raise BadInputError(
            f"this benchmark trains on MNIST, which fedsense does not ship, and {path} is "
            "absent: run `fedsense bench data mnist`, or name its folder with --mnist"
        )
    return path.absolute()


def small(agents: int, mnist: Path) -> Workload:
    """Shares overlap only where the images do not go round."""
    images = load_examples(mnist_file(mnist), task_settings(SMALL_HIDDEN, 1).data)
    rng = generator("shares")
    reference, rest = np.split(rng.permutation(len(images)), [ROWS])
    order = np.concatenate([rng.permutation(rest) for _ in range(agents * ROWS // len(rest) + 1)])
    shares = [images.take(share).compact() for share in np.split(order[: agents * ROWS], agents)]
    return Workload(SMALL_HIDDEN, agents, images.take(reference).compact(), shares)


def untrained(agents: int, hidden: int = LARGE_HIDDEN) -> Workload:
    return Workload(hidden, agents, _noise_images())


def _noise_images() -> Examples:
    side = math.isqrt(PIXELS)
    pixels = generator("images").random((ROWS * side, side), np.float32)
    places = np.arange(ROWS)
    return Examples(pixels, places * side, side, (places % CLASSES).astype(np.str_))


def _learners(definition: TaskDefinition, shares: Sequence[Examples]) -> list[AgentSpec]:
    signers = [_new_signer() for _ in shares]
    # As in a fleet, one trains at a time.
    turn = threading.Lock()
    return [
        AgentSpec(signer.address, signer, _InTurn(Learner(definition, share, signer.address), turn))
        for signer, share in zip(signers, shares, strict=True)
    ]


@dataclass(frozen=True)
class _InTurn:
    learner: Learner
    turn: "threading.Lock"
    rows = ROWS

    def update(self, base: Model, round_number: int) -> Update:
        with self.turn:
            return self.learner.update(base, round_number)


def _random_agents(definition: TaskDefinition, places: range) -> list[AgentSpec]:
    """One at a time fetches the model and sends its update, so hundreds take the memory of one."""
    size, rng = definition.sizes[WEIGHTS], generator("drift")
    common, noise = (
        _DRIFT * rng.standard_normal(size + more, np.float32) for more in (0, places.stop)
    )
    encoder, turn = Learner(definition, _noise_images(), "encoder"), threading.Lock()

    def take_turns(event: Event) -> None:
        if event.kind == EventKind.TRAINING:
            turn.acquire()
        elif event.kind in (EventKind.SUBMITTED, EventKind.MISSED):
            turn.release()

    def evidence(place: int) -> Floats:
        """A real probe, and the sketch of data that nobody else holds."""
        own = generator("sketch", place).standard_normal(data_sketch.SIZE, np.float32)
        return {name: own if name == DATA_SKETCH else it for name, it in encoder.evidence.items()}

    senders = [
        _RandomUpdates(encoder, common, noise[at : at + size], evidence(at)) for at in places
    ]
    return [AgentSpec("an agent", _new_signer(), each, take_turns) for each in senders]


@dataclass(frozen=True)
class _RandomUpdates:
    """Pulls half the common way and half its own, as honest agents do, and encodes as they do."""

    encoder: Learner
    common: Any
    own: Any
    evidence: Floats
    rows = ROWS

    def update(self, base: Model, round_number: int) -> Update:
        return self.encoder.encode({WEIGHTS: self.common + self.own} | self.evidence)


def _new_signer() -> Signer:
    return Signer(secrets.token_bytes(32))
