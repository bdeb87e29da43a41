"""A study as a picture: a row of panels for each partition."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from fedsense_lab.study.report import ARMS, Comparison

_COLOURS = dict(zip(ARMS, ("tab:orange", "tab:blue", "tab:gray"), strict=True))


def plot(title: str, comparisons: Sequence[Comparison], path: Path) -> None:
    # The title is the user's text, in which a dollar sign is no formula.
    with rc_context({"text.parse_math": False, "font.size": 8.5, "axes.titlesize": 9}):
        figure = Figure((13, 0.4 + 2.4 * len(comparisons)), layout="constrained")
        rows = figure.subplots(len(comparisons), 5, squeeze=False)
        for panels, found in zip(rows, comparisons, strict=True):
            for draw, panel in zip((_scores, _curves, _gains, _bytes, _times), panels, strict=True):
                draw(panel, found)
                panel.spines[["top", "right"]].set_visible(False)
        figure.suptitle(title, fontweight="bold")
        figure.savefig(path, dpi=100)


def _scores(panel: Axes, found: Comparison) -> None:
    arms = found.arms.values()
    spreads = [arm.spread or 0 for arm in arms]
    panel.bar(ARMS, [arm.score for arm in arms], yerr=spreads, color=list(_COLOURS.values()))
    panel.axhline(found.baseline, color="black", linestyle=":")
    panel.set_title(f"Test {found.metric} (dotted: {found.baseline_name})")
    panel.set_ylabel(f"Partition: {found.partition}", fontweight="bold")


def _curves(panel: Axes, found: Comparison) -> None:
    for name, arm in found.arms.items():
        panel.plot(list(arm.curve), list(arm.curve.values()), ".-", c=_COLOURS[name], label=name)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set(title="Validation error", xlabel="Round")
    panel.legend(frameon=False)


def _gains(panel: Axes, found: Comparison) -> None:
    gains = [each.gain or 0 for each in found.participants]
    panel.bar(range(1, len(gains) + 1), gains, color=_COLOURS["federated"])
    panel.axhline(0, color="black", linewidth=0.8)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.set(title="Error that federating takes away", xlabel="Participant")


def _bytes(panel: Axes, found: Comparison) -> None:
    up = [arm.bytes_up for arm in found.arms.values()]
    down = [arm.bytes_down for arm in found.arms.values()]
    panel.bar(ARMS, up, color=list(_COLOURS.values()))
    panel.bar(ARMS, down, bottom=up, color=list(_COLOURS.values()), alpha=0.45)
    panel.yaxis.set_major_formatter(EngFormatter("B"))
    panel.set_title("Bytes up (pale: down)")


def _times(panel: Axes, found: Comparison) -> None:
    arms = found.arms.values()
    panel.bar(ARMS, [arm.cpu_seconds for arm in arms], color=list(_COLOURS.values()))
    panel.plot(ARMS, [arm.seconds for arm in arms], "k_", markersize=24)
    panel.set_title("CPU seconds (dash: elapsed)")
