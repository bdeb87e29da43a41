"""Commands that run a task file's fleet."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense_cli.options import Invocation, common
from fedsense_cli.output import note, progress, table

if TYPE_CHECKING:
    from fedsense_lab.fleet import Fleet
    from fedsense_lab.results import Result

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
@common
def simulate(invocation: Invocation, file: Path, overrides: tuple[str, ...]) -> None:
    """Run a task's fleet and rules in one process, with no services."""
    fleet = read_fleet(file, overrides, simulated=True)
    from fedsense_lab import simulation

    with progress("Rounds", fleet.draft.blueprint.settings.rounds) as bar:
        result = simulation.simulate(fleet, lambda done: bar.update(done=done))
    invocation.result(result.model_dump(), describe(result))


def read_fleet(file: Path, overrides: tuple[str, ...], *, simulated: bool = False) -> "Fleet":
    from fedsense.spec.task_file import read_task_file

    task = read_task_file(file, overrides)
    from fedsense_lab.fleet import assemble_fleet

    fleet = assemble_fleet(task, simulated=simulated)
    if idle := [site.name for site in fleet.sites if site not in fleet.active]:
        note(f"Sitting out with fewer than data.min_windows examples: {', '.join(idle)}")
    return fleet


def describe(result: "Result") -> str:
    def percent(share: float | None) -> str | None:
        return None if share is None else f"{share:.1%}"

    seconds = sorted(result.round_seconds)
    rows = {
        "Task": result.task,
        "Rounds": f"{result.rounds}, typically {seconds[len(seconds) // 2]:.2f} s each",
        f"Test {result.metric}": f"{result.score:.4g} ({result.baseline_name} {result.baseline:.4g})",
        "Honest updates rejected": percent(result.honest_rejected),
        "Attackers' updates accepted": percent(result.attackers_accepted),
        "Attackers' share of pay": percent(result.attacker_pay_share),
        "Backdoor success": percent(result.backdoor_success),
        "Model SHA-256": result.model_sha256,
        "Audit": result.audit,
    }
    first, *rest = [row for row in rows.items() if row[1] is not None]
    return table([str(cell) for cell in first], rest)
