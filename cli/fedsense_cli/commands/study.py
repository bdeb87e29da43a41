"""Whether federating pays."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fedsense.errors import BadInputError
from fedsense.files import private_folder
from fedsense_cli.commands.lab import overrides, task_file
from fedsense_cli.options import Invocation, common, device
from fedsense_cli.output import progress, table

if TYPE_CHECKING:
    from fedsense_lab.study.report import Comparison


@click.command()
@task_file
@overrides
@click.option(
    "--partition",
    "partitions",
    multiple=True,
    metavar="NAME",
    help="random, rows, turns, season, dirichlet or file. Repeatable. [default: the fleet's]",
)
@click.option("--seeds", type=int, help="How many seeds to average over. [default: 3]")
@click.option(
    "--plot",
    "picture",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A PNG, SVG or PDF file for the plots. [default: in the home's studies folder]",
)
@device
@common
def study(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    partitions: tuple[str, ...],
    seeds: int | None,
    picture: Path | None,
) -> None:
    """Compare local-only, federated and centralised training on a task's fleet."""
    from fedsense.spec.task_file import read_task_file

    task = read_task_file(file, overrides)
    task.study.update({"partitions": partitions} if partitions else {})
    task.study.update({} if seeds is None else {"seeds": seeds})
    picture = picture or private_folder(invocation.home / "studies") / f"{file.stem}.png"
    if picture.suffix not in {".png", ".svg", ".pdf"} or not picture.parent.is_dir():
        raise BadInputError("--plot needs a .png, .svg or .pdf file in a folder that exists")
    from fedsense_lab.study.plan import Study
    from fedsense_lab.study.plots import plot

    planned, done = Study.of(task), []
    with progress("Runs", planned.runs) as bar:

        def on_run(share: float) -> None:
            done.append(share)
            bar.update(done=round(sum(done)))

        found = list(planned.comparisons(on_run))
    plot(task.settings.name, found, picture)
    partitioned = {each.partition: each.model_dump(mode="json") for each in found}
    how = {"seeds": planned.seeds, "lr": planned.rates, "plot": str(picture)}
    invocation.result(
        partitioned[found[0].partition] | how | {"partitions": partitioned},
        lambda: "\n\n".join([*map(_describe, found), f"The plots are in {picture}"]),
    )


def _describe(found: "Comparison") -> str:
    from rich.filesize import decimal

    def percent(share: float | None) -> str:
        return "" if share is None else f"{share:+.1%}"

    arms = [
        (
            name.capitalize(),
            f"{arm.score:.5g}" + ("" if arm.spread is None else f" ± {arm.spread:.2g}"),
            ", ".join(f"{lr:g}" for lr in arm.lr),
            f"{arm.rounds:.0f}",
            *(decimal(count) for count in (arm.bytes_up, arm.bytes_down)),
            *(f"{seconds:.1f}" for seconds in (arm.seconds, arm.cpu_seconds)),
        )
        for name, arm in found.arms.items()
    ]
    baseline = (found.baseline_name.capitalize(), f"{found.baseline:.5g}", *[""] * 6)
    header = [f"Partition: {found.partition}", f"Test {found.metric}", "Rate", "Rounds"]
    seasonal = any(each.gain_in_season is not None for each in found.participants)
    members = [
        (
            each.name,
            f"{each.examples:,}",
            *(f"{score:.5g}" for score in (each.local, each.federated, each.centralised)),
            percent(each.gain),
            percent(each.gain_in_season),
        )
        for each in found.participants
    ]
    last = ["Gain", "In its own season" if seasonal else ""]
    return "\n\n".join(
        [
            table([*header, "Up", "Down", "Seconds", "CPU seconds"], [*arms, baseline]),
            table(["Participant", "Examples", "Local", "Federated", "Centralised", *last], members),
        ]
    )
