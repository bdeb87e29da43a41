"""Training methods side by side on one task file, each with the task's own filter."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

from fedsense.errors import BadInputError
from fedsense.export import ExportedModel
from fedsense.spec.task_file import read_task_file
from fedsense.task.reference import unpack_reference
from fedsense.training.evaluator import Evaluator
from fedsense.training.local_trainer import LocalTrainer
from fedsense.training.personal import personalise, with_local_state
from fedsense.training.problem import Problem
from fedsense.training.trainers import TRAINERS
from fedsense.wire.model import Floats, Model
from fedsense_lab.clients import Clients
from fedsense_lab.fleet import Fleet, Site, assemble_fleet
from fedsense_lab.results import summarise
from fedsense_lab.simulation import simulate_rounds

_SHARED_ROWS = 500
_PRETRAINING_ROWS, _PRETRAINING_STEPS = 1000, 300
_PRETRAINED = {
    "pretrained": "all",
    "train-all-share-head": "train-all-share-head",
    "head": "head",
}
_OVERRIDES = {
    "shared": f"data.shared_rows={_SHARED_ROWS}",
    "stopping": "stopping.patience=3",
    "fine-tuned": "",
}


def method_names() -> list[str]:
    return [*TRAINERS.names(), *_OVERRIDES, *_PRETRAINED]


def measure_method(file: Path, overrides: Sequence[str], method: str, seed: int) -> dict[str, Any]:
    """`method` is a name, with any `,KEY=VALUE` to set for it alone."""
    fleet = _fleet(file, [*overrides, f"fleet.seed={seed}"], *method.split(","))
    clients, steps = Clients(fleet), list[float]()
    for site in fleet.active:
        clients.learner_of(site).on_step = steps.append
    started, records, model = process_time(), [], fleet.draft.model
    for each, model in simulate_rounds(fleet, clients):  # noqa: B007 (the last model is the result)
        records.append(each)
    homes = dict(_at_home(fleet, clients, model, tune=method.startswith("fine-tuned")))
    seconds = process_time() - started

    result = summarise(fleet, model, records)
    problem = clients.learner_of(fleet.active[0]).problem
    tested = {Evaluator(problem, site.test): own for site, own in homes.items() if site.test}
    errors = [it.kind.error(it.predictions(own), it.examples) for it, own in tested.items()]
    honest = [member for member in result.members if not member.attack]
    stolen = result.attacker_pay_share
    return {
        "score": result.score,
        "home_score": fmean(it.score(own) for it, own in tested.items()) if tested else None,
        "worst_home_error": max(errors, default=None),
        "rejected_percent": 100 * (result.honest_rejected or 0),
        "worst_person_percent": max(100 * it.rejected / it.rounds for it in honest),
        "attackers_pay_percent": None if stolen is None else 100 * stolen,
        "rounds": result.rounds,
        "updates": sum(len(each.decision.verdicts) for each in records),
        "steps": len(steps),
        "upload_mb": sum(result.upload_bytes) / 1e6,
        "clock_seconds": sum(result.round_seconds) if fleet.settings.devices else None,
        "cpu_seconds": seconds,
    }


def mean_of(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Over seeds. The worst person is that of any run."""
    means = {
        key: None if first is None else fmean(run[key] for run in runs)
        for key, first in runs[0].items()
    }
    return means | {"worst_person_percent": max(run["worst_person_percent"] for run in runs)}


def _fleet(file: Path, overrides: list[str], name: str, *own: str) -> Fleet:
    if name not in _PRETRAINED:
        chosen = _OVERRIDES.get(name, f'trainer.name="{name}"')
        return assemble_fleet(read_task_file(file, [*overrides, chosen, *own]), simulated=True)
    task = read_task_file(file, [*overrides, f'sharing="{_PRETRAINED[name]}"', *own])
    with TemporaryDirectory() as folder:
        start = task.pretrained or _pretrain(file, overrides, Path(folder) / "start")
        return assemble_fleet(replace(task, pretrained=start), simulated=True)


def _pretrain(file: Path, overrides: list[str], path: Path) -> Path:
    """On a sample that stands in for public data. It holds no test or reference reading."""
    task = read_task_file(file, [*overrides, f"data.shared_rows={_PRETRAINING_ROWS}"])
    draft = assemble_fleet(task, simulated=True).draft
    definition, before = draft.definition, draft.model.floats
    assert draft.shared is not None
    public = unpack_reference(draft.shared, definition.data_schema)
    trainer = LocalTrainer(
        Problem(definition.settings, definition.data_schema), public, ("pretraining",)
    )
    trainer.hooks.append(lambda training: setattr(training, "steps", _PRETRAINING_STEPS))
    change = trainer.change(draft.model, 1)
    trained = Model.from_floats({name: before[name] + change[name] for name in before})
    return ExportedModel.of(definition, trained).save(path, onnx=False)[0]


def _at_home(
    fleet: Fleet, clients: Clients, model: Model, *, tune: bool
) -> Iterator[tuple[Site, Floats]]:
    """The model that each member with a test set of its own would predict with."""
    for site in (site for site in fleet.active if site.test):
        learner = clients.learner_of(site)
        own = with_local_state(model, learner.kept)
        if tune:
            with suppress(BadInputError):
                own = personalise(learner.problem, model, site.train, learner.kept).floats
        yield site, own
