"""Fine-tuning the shared model on a participant's own data, and measuring the gain."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.spec.seeds import generator
from fedsense.training.device import training_device
from fedsense.training.evaluator import Evaluator
from fedsense.training.local_training import LocalTraining
from fedsense.training.optimizers import OPTIMIZERS
from fedsense.training.problem import Problem
from fedsense.wire.model import Floats, Model
from fedsense.wire.records import Record
from fedsense.wire.tensors import Tensors

# Stretches of the data take turns, so that each part has some of every season and label.
_TUNE, _CHOOSE, _HOLD = range(3)
_TURNS = np.array([_TUNE, _TUNE, _CHOOSE, _TUNE, _HOLD])
_MOST_CYCLES, _FEWEST_EXAMPLES, _MOST_TRIED = 8, 8, 5000
# Each stage is a round's work, within these bounds.
_STAGES, _PATIENCE, _STEPS = 10, 3, (10, 200)
_GENTLER = 3


class Gain(Record):
    """On examples that fine-tuning neither trained on nor chose its length by. The rounds may have
    trained on them."""

    held_back: int
    metric: str
    untuned: float
    tuned: float
    helps: bool


@dataclass(frozen=True, eq=False)
class Personal:
    # Whichever did better, the tuned model or the one that it started from.
    floats: Floats
    gain: Gain


def personalise(problem: Problem, model: Model, examples: Examples, kept: Tensors) -> Personal:
    """`kept` is the participant's local state, which may hold a backbone of its own."""
    tuning, choosing, held_back = split(examples, problem.settings.data.horizon)
    # The baseline has the participant's own backbone, so that only the gain of tuning is shown.
    start = with_local_state(model, kept)
    tuned = _tuned(problem, model, start, tuning, Evaluator(problem, choosing))
    evaluator, kind = Evaluator(problem, held_back), problem.kind
    before, after = evaluator.predictions(start), evaluator.predictions(tuned)
    gain = Gain(
        held_back=len(held_back),
        metric=kind.metric,
        untuned=kind.score(before, held_back),
        tuned=kind.score(after, held_back),
        helps=kind.error(after, held_back) < kind.error(before, held_back),
    )
    return Personal(tuned if gain.helps else start, gain)


def with_local_state(model: Model, kept: Tensors) -> Floats:
    return {name: kept.get(name, values) for name, values in model.floats.items()}


def split(examples: Examples, horizon: int) -> list[Examples]:
    """To tune on, to choose when to stop by, and to hold back. No two parts share a reading."""
    examples = examples.take(np.argsort(examples.starts, kind="stable"))
    starts, reach = examples.starts, examples.window + horizon
    overlap = np.searchsorted(starts, starts + reach) - np.arange(len(starts))
    room = len(starts) // (len(_TURNS) * 4 * int(overlap.max(initial=1)))
    stretches = len(_TURNS) * min(max(room, 1), _MOST_CYCLES)
    stretch = np.arange(len(starts)) * stretches // max(len(starts), 1)
    next_start = np.append(starts, np.iinfo(np.int64).max)[np.searchsorted(stretch, stretch + 1)]
    turn = np.where(starts + reach <= next_start, _TURNS[stretch % len(_TURNS)], -1)
    parts = [np.flatnonzero(turn == each) for each in (_TUNE, _CHOOSE, _HOLD)]
    if min(map(len, parts)) < _FEWEST_EXAMPLES:
        raise BadInputError(
            f"{len(examples):,} examples are too few to fine-tune on and to hold some back"
        )
    tried = [part[:: -(-len(part) // _MOST_TRIED)] for part in parts[1:]]
    return [examples.take(part) for part in (parts[0], *tried)]


def _tuned(
    problem: Problem, model: Model, start: Floats, examples: Examples, chooser: Evaluator
) -> Floats:
    network = problem.network(device=training_device(problem))
    dataset = problem.kind.dataset(examples)
    network.load(start)
    rng = generator("personal")
    training = LocalTraining(problem.settings, problem.kind, network, dataset, model, 1, rng, {})
    optimizer = OPTIMIZERS[training.train.optimizer]
    training.step = optimizer(training.weights, training.gradient, training.train.lr / _GENTLER)
    batches, steps = training.draw, int(np.clip(training.steps, *_STEPS))
    best, least, stale = start, chooser.loss(start), 0
    for _ in range(_STAGES):
        training.batches = islice(batches, steps)
        training.run(lambda done: None)
        now = model.floats | network.floats()
        if (loss := chooser.loss(now)) < least:
            best, least, stale = now, loss, 0
        elif (stale := stale + 1) == _PATIENCE:
            break
    return best
