"""Commands that run a task file's fleet."""

import secrets
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense_cli.commands.models import export_to, write_model
from fedsense_cli.options import Invocation, common, device
from fedsense_cli.output import note, progress, table

if TYPE_CHECKING:
    from fedsense.spec.published import TaskDefinition
    from fedsense_lab.fleet import Fleet
    from fedsense_lab.results import Result
    from fedsense_platform.settings import Settings

task_file = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a key of the task file. The value is TOML.",
)


@click.command()
@task_file
@overrides
@export_to
@device
@common
def simulate(
    invocation: Invocation, file: Path, overrides: tuple[str, ...], export: Path | None
) -> None:
    """Run a task's fleet and rules in one process, with no services."""
    fleet = read_fleet(file, overrides, simulated=True)
    _expect_a_model(fleet, export)
    from fedsense_lab import simulation

    with progress("Rounds", fleet.draft.definition.settings.rounds) as bar:
        result = simulation.simulate(fleet, lambda done: bar.update(done=done))
    if export:
        from fedsense.export import ExportedModel, Provenance

        assert result.model is not None
        provenance = Provenance(round=len(result.round_seconds))
        write_model(ExportedModel.of(fleet.draft.definition, result.model, provenance), export)
    invocation.result(result.model_dump(), describe(result))


@click.command()
@task_file
@overrides
@export_to
@device
@common
def run(
    invocation: Invocation, file: Path, overrides: tuple[str, ...], export: Path | None
) -> None:
    """Publish a task as a new operator, and run its fleet through the real services."""
    fleet = read_fleet(file, overrides)
    _expect_a_model(fleet, export)
    from fedsense_ops.services.control import running

    with running(invocation.home, progress=progress) as settings:
        result = run_and_audit(settings, fleet)
        if export and result.task:
            from fedsense_client import Platform
            from fedsense_client.transport import retrying

            write_model(retrying(partial(Platform(settings.local_url).export, result.task)), export)
    invocation.result(result.model_dump(), describe(result))
    if result.audit != "pass":
        raise click.exceptions.Exit(1)


def run_and_audit(settings: "Settings", fleet: "Fleet", operator: str | None = None) -> "Result":
    from fedsense_cli.audits import audit_at_home
    from fedsense_lab.runner import run_fleet
    from fedsense_ops.operators import acting_as

    with (
        acting_as(settings, operator or f"run-{secrets.token_hex(4)}") as platform,
        progress("Rounds", fleet.draft.definition.settings.rounds) as bar,
    ):
        result = run_fleet(fleet, platform, lambda done: bar.update(done=done))
    assert result.task is not None
    return result.model_copy(update={"audit": audit_at_home(settings, result.task)})


def read_fleet(file: Path, overrides: tuple[str, ...], *, simulated: bool = False) -> "Fleet":
    from fedsense.spec.task_file import read_task_file

    task = read_task_file(file, overrides)
    from fedsense_lab.fleet import assemble_fleet

    fleet = assemble_fleet(task, simulated=simulated)
    if idle := [site.name for site in fleet.sites if site not in fleet.active]:
        note(f"Sitting out with too few different examples: {', '.join(idle)}")
    caution(fleet.draft.definition)
    return fleet


def caution(definition: "TaskDefinition") -> bool:
    """Whether there was any to give."""
    from fedsense.data.column_defaults import summary
    from fedsense.privacy.terms import cautions, floor_notes
    from fedsense.task.compatibility import left_out_notes
    from fedsense.wire.layout import WEIGHTS

    if lines := summary(definition.settings.data):
        for each in (*lines, "To correct any of this, set data.quantities or data.bounds."):
            note(each)
    for each in (*floor_notes(definition), *left_out_notes(definition)):
        note(each)
    for each in (found := cautions(definition.settings, definition.sizes[WEIGHTS])):
        note(each)
    return bool(found)


def _expect_a_model(fleet: "Fleet", export: Path | None) -> None:
    """Refuses --export before the rounds run, if the topology will have no model to give."""
    from fedsense.topologies import topology_of

    if export:
        topology_of(fleet.draft.definition).exported(fleet.draft.model)


def describe(result: "Result") -> str:
    def percent(share: float | None) -> str | None:
        return None if share is None else f"{share:.1%}"

    seconds = sorted(result.round_seconds)
    beside = f"{result.baseline_name} {result.baseline:.4g}"
    rows = {
        "Task": result.task,
        "Rounds": f"{result.rounds}, typically {seconds[len(seconds) // 2]:.2f} s each",
        f"Test {result.metric}": f"{result.score:.4g} ({beside})",
        **{f"Test {name}": f"{score:.4g}" for name, score in result.other_scores.items()},
        **(result.topology.rows() if result.topology else {}),
        "Honest updates rejected": percent(result.honest_rejected),
        "Attackers' updates accepted": percent(result.attackers_accepted),
        "Attackers' share of pay": percent(result.attacker_pay_share),
        "Backdoor success": percent(result.backdoor_success),
        "Epsilon": result.epsilon and f"{result.epsilon:.3g}",
        "Model SHA-256": result.model_sha256,
        "Audit": result.audit,
    }
    first, *rest = [row for row in rows.items() if row[1] is not None]
    return table([str(cell) for cell in first], rest)
