"""What differential privacy costs: in score against epsilon, and in time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

from fedsense.data.examples import Examples
from fedsense.learner import Learner
from fedsense.round.contribution import Contribution
from fedsense.round.run import run_round
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import Member
from fedsense.spec.settings import TaskSettings
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import draft_task
from fedsense.task.methods import load_methods
from fedsense.wire.layout import model_size
from fedsense.wire.update import Update
from fedsense_lab.fleet import Fleet, assemble_fleet
from fedsense_lab.results import Result

_MODELS: dict[str, dict[str, Any]] = {
    "small mlp": {"type": "mlp", "hidden": [64]},
    "large mlp": {"type": "mlp", "hidden": [1024, 1024]},
    "cnn": {"type": "cnn"},
    "lstm": {"type": "lstm"},
    "gru": {"type": "gru"},
}
_WINDOW, _FEATURES, _EXAMPLES, _STEPS, _CROWD = 10, 11, 20_000, 10, 30


def trade_off(
    file: Path,
    overrides: Sequence[str],
    mode: str,
    epsilons: Sequence[float],
    run_fleet: Callable[[Fleet], Result],
) -> Iterator[dict[str, Any]]:
    """The task without noise, and then at each epsilon."""
    choices = [['privacy.mode="none"']]
    choices += [[f'privacy.mode="{mode}"', f"privacy.epsilon={each}"] for each in epsilons]
    plain = None
    for choice in choices:
        result = run_fleet(assemble_fleet(read_task_file(file, [*overrides, *choice])))
        plain = result.score if plain is None else plain
        kept = {
            "epsilon",
            "metric",
            "score",
            "baseline",
            "baseline_name",
            "honest_rejected",
            "audit",
        }
        yield result.model_dump(include=kept) | {"ratio": result.score / plain}


def timings() -> dict[str, dict[str, float]]:
    """Processor time on random readings, in batches of 128, with rounds of 30 updates."""
    rng = np.random.default_rng(0)
    readings = rng.normal(size=(_EXAMPLES + _WINDOW, _FEATURES)).astype(np.float32)
    examples = Examples(readings, np.arange(_EXAMPLES), _WINDOW, readings[:_EXAMPLES, :2].copy())
    return {name: _timed(model, examples) for name, model in _MODELS.items()}


def _timed(model: dict[str, Any], examples: Examples) -> dict[str, float]:
    features = [f"x{at}" for at in range(_FEATURES)]
    task = {
        "name": "timing",
        "kind": "forecast",
        "model": model,
        "data": {"features": features, "target": "x0", "window": _WINDOW, "reference_rows": 0},
        "train": {"batch_size": 128, "steps": _STEPS},
        "defence": {"name": "none"},
        "payout": {"name": "equal"},
    }
    plain, local, central = (
        draft_task(TaskSettings.parse(task | {"privacy": {"mode": mode}}), examples, seed=1)
        for mode in ("none", "local", "central")
    )
    figures = {"parameters": float(model_size(plain.definition.sizes))}
    addresses = [f"0x{at:040x}" for at in range(_CROWD)]
    for name, draft in (("plain", plain), ("local", local)):
        # A private learner would send its first update again, so each try takes a new one.
        learners = [Learner(draft.definition, examples, who, _EXAMPLES) for who in addresses[:3]]
        tries = [partial(learner.update, draft.model, 1) for learner in learners]
        figures[f"{name}_step_ms"] = _least_ms(tries) / _STEPS
    update: Update = Learner(plain.definition, examples, addresses[0]).update(plain.model, 1)
    given = [Contribution([Member(address=who, rows=1)], replace(update)) for who in addresses]
    inputs = RoundInputs(Participation(selected=addresses), given)
    for name, draft in (("plain", plain), ("central", central)):
        run = partial(run_round, load_methods(draft.definition), ServerState(draft.model), inputs)
        figures[f"{name}_round_ms"] = _least_ms([run] * 3)
    return figures


def _least_ms(tries: Sequence[Callable[[], object]]) -> float:
    seconds = []
    for work in tries:
        started = process_time()
        work()
        seconds.append(process_time() - started)
    return 1000 * min(seconds)
