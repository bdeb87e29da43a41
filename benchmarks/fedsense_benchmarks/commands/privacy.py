"""Benchmarks of privacy: what it costs, and what it keeps in."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from fedsense_benchmarks.harness import count, prefer_cpu, show, throwaway_platform
from fedsense_cli.commands.lab import overrides, run_and_audit, task_file
from fedsense_cli.options import Invocation, common
from fedsense_cli.output import table

plot_to = click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="A PNG, SVG or PDF to draw."
)
_EPSILON = click.FloatRange(0.05, 100)
_TRAINING = ("no-floor", "as-published", "one-step", "steep-steps", "gentle-steps")
_MODELS = ("first", "last")


@click.command()
@task_file
@overrides
@click.option("--mode", type=click.Choice(["local", "central"]), default="local", show_default=True)
@click.option(
    "--epsilon",
    "epsilons",
    type=_EPSILON,
    multiple=True,
    default=(0.5, 1, 2, 4, 8),
    show_default=True,
)
@click.option("--services", is_flag=True, help="Run and audit on a throwaway platform.")
@plot_to
@common
def privacy(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    mode: str,
    epsilons: tuple[float, ...],
    services: bool,
    plot: Path | None,
) -> None:
    """Measure a task's score against epsilon, beside the same task without noise."""
    from fedsense_benchmarks.privacy.cost import trade_off
    from fedsense_benchmarks.privacy.plots import plot_trade_off
    from fedsense_lab.simulation import simulate

    with ExitStack() as stack:
        running = stack.enter_context(throwaway_platform("ganache")) if services else None
        run_fleet = partial(run_and_audit, running.settings) if running else simulate
        runs = list(trade_off(file, overrides, mode, epsilons, run_fleet))
    if plot:
        plot_trade_off(runs, plot)
    rows = [
        (
            f"{run['epsilon']:.3g}" if run["epsilon"] else "no noise",
            f"{run['score']:.4g}",
            f"{run['ratio']:.3f}",
            f"{run['honest_rejected']:.1%}",
        )
        for run in runs
    ]
    rows.append((runs[0]["baseline_name"], f"{runs[0]['baseline']:.4g}", "", ""))
    header = ["Epsilon", runs[0]["metric"], "Ratio", "Honest rejected"]
    invocation.result({"runs": runs}, table(header, rows))


@click.command("privacy-time")
@common
def privacy_time(invocation: Invocation) -> None:
    """Time DP-SGD and the noisy mean on small and large models, beside the plain ones."""
    from fedsense_benchmarks.privacy.cost import timings

    prefer_cpu()
    show(invocation, {"model": timings()}, by="model")


@click.command()
@task_file
@overrides
@click.option("--epsilon", type=_EPSILON, default=8, show_default=True)
@count("--batch", 8, "Examples in the step that is inverted.")
@plot_to
@common
def leakage(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    epsilon: float,
    batch: int,
    plot: Path | None,
) -> None:
    """Try gradient inversion and membership inference on a fleet's updates, in each mode."""
    from fedsense_benchmarks.privacy.leakage import LeakageAttacks
    from fedsense_benchmarks.privacy.plots import plot_inversions

    study = LeakageAttacks(file, overrides)
    inversions, guesses = study.inversions(epsilon, batch), list(study.membership(epsilon))
    if plot:
        plot_inversions(inversions, plot)
    inverted = [
        (it.mode, it.seen, f"{it.recovered:.0%}", f"{it.correlation:.2f}", f"{it.chance:.2f}")
        for it in inversions
    ]
    inferred = [
        (it["mode"], it["seen"], f"{it['auc']:.3f}", f"{it['score']:.4g}") for it in guesses
    ]
    tables = [
        table(["Mode", "Seen", "Inputs recovered", "Correlation", "By chance"], inverted),
        table(["Mode", "Seen", "Membership AUC", "Test score"], inferred),
    ]
    answer = {"inversion": [each.figures for each in inversions], "membership": guesses}
    invocation.result(answer, "\n\n".join(tables))


@click.command()
@task_file
@overrides
@click.option(
    "--training",
    "cases",
    type=click.Choice(_TRAINING),
    multiple=True,
    default=_TRAINING,
    help="The settings to attack. By default, all.",
)
@click.option(
    "--model",
    "models",
    type=click.Choice(_MODELS),
    multiple=True,
    default=_MODELS,
    help="The round's model to train from. By default, both.",
)
@count("--trials", 2, "Pairs of updates to attack, from one participant after another.")
@count("--iterations", 300, "Steps of the optimising attack.")
@click.option(
    "--interleaved", is_flag=True, help="Take non-members from the same hours as members."
)
@common
def inversion(
    invocation: Invocation,
    file: Path,
    overrides: tuple[str, ...],
    cases: tuple[str, ...],
    models: tuple[str, ...],
    trials: int,
    iterations: int,
    interleaved: bool,
) -> None:
    """Try to solve updates for their inputs, where participants only just meet the floor."""
    from fedsense_benchmarks.privacy.inversion import Inversions

    study = Inversions(file, overrides, trials, iterations, interleaved=interleaved)
    found = list(study.results(cases, models))
    header = ["Model", "Training", "Inputs", "Analytic", "Optimised", "Either", "By chance", "p"]
    rows = [[str(cell) for cell in each.values()] for each in found]
    invocation.result({"floor": study.floor.examples, "attacks": found}, table(header, rows))


COMMANDS = (privacy, privacy_time, leakage, inversion)
