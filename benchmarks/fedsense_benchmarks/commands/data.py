"""The commands that get the public data, and try the warnings about sensors on it."""

from pathlib import Path

import click

from fedsense_benchmarks.harness import DATA, count, show
from fedsense_cli.options import Invocation, common


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--into",
    type=click.Path(file_okay=False, path_type=Path),
    default=DATA,
    help="The data folder. The examples read examples/data. [default: benchmarks/data]",
)
@common
def data(invocation: Invocation, names: tuple[str, ...], into: Path) -> None:
    """Fetch public data sets, or say where to get them. Without NAMES, all."""
    from fedsense_benchmarks.datasets import DATASETS, fetch, is_present

    if unknown := set(names) - DATASETS.keys():
        raise click.BadParameter(f"{min(unknown)!r} is none of {', '.join(DATASETS)}")
    found, paragraphs = {}, []
    for name in names or DATASETS:
        dataset, folder = DATASETS[name], into / name
        if dataset.downloads and not is_present(folder):
            fetch(dataset, folder)
        ready = is_present(folder)
        status = f"It is in {folder}" if ready else f"{dataset.by_hand} The files go in {folder}"
        found[name] = {"ready": ready, "folder": str(folder)} | {
            key: getattr(dataset, key) for key in ("credit", "licence", "by_hand")
        }
        paragraphs.append(f"{name}: {dataset.credit} ({dataset.licence}).\n  {status}")
    invocation.result({"datasets": found}, "\n".join(paragraphs))


@click.command("sensor-faults")
@click.option(
    "--data",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=DATA,
    help="The data folder. [default: benchmarks/data]",
)
@click.option("--other-data", is_flag=True, help="Use nyc_weather and ett instead.")
@count("--draws", 20, "Sound files of each column, for each length of file and of reference.")
@count("--seed", 1, least=0)
@common
def sensor_faults(
    invocation: Invocation, folder: Path, other_data: bool, draws: int, seed: int
) -> None:
    """Count the warnings about real readings, both sound and with faults put in."""
    from fedsense_benchmarks.sensor_faults.columns import MAIN, OTHER
    from fedsense_benchmarks.sensor_faults.trials import figures, run_trials

    show(invocation, figures([*run_trials(folder, OTHER if other_data else MAIN, draws, seed)]))


COMMANDS = (data, sensor_faults)
