"""The benchmark of false-data detection."""

from pathlib import Path

import click

from fedsense.errors import BadInputError
from fedsense_cli.commands.lab import overrides, task_file
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import note, progress, table


@click.command("false-data")
@task_file
@overrides
@click.option(
    "--baselines/--no-baselines", default=True, help="Also train the classical detectors."
)
@common
def false_data(
    invocation: Invocation, file: Path, overrides: tuple[str, ...], baselines: bool
) -> None:
    """Federate a grid's detector, and test it beside the residual test and classical ones."""
    from fedsense.spec.task_file import read_task_file

    task = read_task_file(file, overrides)
    if task.settings.kind != "multilabel" or task.reference is None:
        raise BadInputError(f"{file} is not a task like the false-data template")
    from fedsense_benchmarks.models.classical_detectors import NAMES
    from fedsense_benchmarks.models.false_data import DetectorComparison
    from fedsense_lab.fleet import assemble_fleet
    from fedsense_lab.simulation import simulate

    fleet = assemble_fleet(task, simulated=True)
    comparison = DetectorComparison(fleet, task.reference.parent)
    with progress("Rounds", task.settings.rounds) as bar:
        result = simulate(fleet, lambda done: bar.update(done=done))
    assert result.model is not None
    found = {
        "federated": comparison.model(result.model.floats),
        "residual": comparison.residual_test(),
    }
    for name in NAMES if baselines else ():
        found[name], choice = comparison.baseline(name)
        note(f"{name}: {choice}")
    rows = [
        [figure, *(f"{each[figure]:.3f}" if figure in each else "" for each in found.values())]
        for figure in found["federated"]
    ]
    detectors = {name: {key: float(at) for key, at in each.items()} for name, each in found.items()}
    invocation.result(
        {"detectors": detectors, "honest_rejected": result.honest_rejected},
        table(["Detector", *found], rows),
    )


COMMANDS = (false_data,)
