"""The defence benchmark as a picture: a row of panels for each scenario, a dot for each attack."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from fedsense_benchmarks.models.defence import FIGURES, Cell

_SHOWN = ("score_lost", "honest_rejected", "attacker_pay_share")


def plot(cells: Sequence[Cell], path: Path) -> None:
    filters = {
        scenario: list(dict.fromkeys(cell.filter for cell in cells if cell.scenario == scenario))
        for scenario in dict.fromkeys(cell.scenario for cell in cells)
    }
    heights = [len(names) + 1 for names in filters.values()]
    figure = Figure((11, 0.9 + 0.2 * sum(heights) + 0.3 * len(heights)), layout="constrained")
    panels = figure.subplots(
        len(filters), len(_SHOWN), sharex="col", sharey="row", squeeze=False, height_ratios=heights
    )
    for row, (scenario, names) in zip(panels, filters.items(), strict=True):
        row[0].set_title(scenario, loc="left", fontsize=10, fontweight="bold")
        row[0].set_yticks(range(len(names)), names)
        row[0].set_ylim(len(names) - 0.3, -0.7)
        for panel, shown in zip(row, _SHOWN, strict=True):
            dots = [cell for cell in cells if cell.scenario == scenario and cell.counts_for(shown)]
            panel.scatter(
                [getattr(cell, shown) for cell in dots],
                [names.index(cell.filter) for cell in dots],
                c=["tab:blue" if cell.filter == "default" else "tab:gray" for cell in dots],
                alpha=0.6,
                s=22,
            )
            panel.set_xscale("symlog", linthresh=2)
            panel.xaxis.set_major_formatter(ScalarFormatter())
            panel.grid(axis="x", alpha=0.3)
    for panel, shown in zip(panels[-1], _SHOWN, strict=True):
        panel.set_xlabel(FIGURES[shown])
    figure.suptitle("Each dot is one attack. Further left is better.", fontsize=10)
    figure.savefig(path, dpi=100)
