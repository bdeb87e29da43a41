"""The privacy benchmarks as pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

if TYPE_CHECKING:
    from fedsense_benchmarks.privacy.leakage import Inversion


def plot_trade_off(runs: Sequence[Mapping[str, Any]], path: Path) -> None:
    """The first run is the one without noise."""
    plain, private = runs[0], sorted(runs[1:], key=lambda run: run["epsilon"])
    figure = Figure((6, 3.6), layout="constrained")
    panel, epsilons = figure.subplots(), [run["epsilon"] for run in private]
    panel.semilogx(epsilons, [run["score"] for run in private], "o-", label="with noise")
    panel.axhline(plain["score"], color="tab:green", linestyle="--", label="without noise")
    panel.axhline(plain["baseline"], color="tab:gray", linestyle=":", label=plain["baseline_name"])
    panel.set_xticks(epsilons, [f"{each:.2g}" for each in epsilons])
    panel.minorticks_off()
    panel.set(xlabel="Epsilon, for all rounds", ylabel=f"Test {plain['metric']}")
    panel.legend()
    panel.grid(alpha=0.3)
    figure.savefig(path, dpi=100)


def plot_inversions(inversions: Sequence["Inversion"], path: Path) -> None:
    """One participant's first example, and the best guess at it from each view."""
    pictures = {"the input": inversions[0].original}
    pictures |= {f"{each.mode}:\n{each.seen}": each.guess for each in inversions}
    figure = Figure((1.25 * len(pictures), 1.8), layout="constrained")
    for panel, (title, picture) in zip(
        figure.subplots(1, len(pictures)), pictures.items(), strict=True
    ):
        panel.imshow(picture, cmap="gray_r")
        panel.set_title(title, fontsize=9)
        panel.set(xticks=[], yticks=[])
    figure.savefig(path, dpi=100)
