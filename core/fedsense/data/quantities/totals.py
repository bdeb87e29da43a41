"""One column's total in each step, from amounts, rates or a running total."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Floats, Indices
from fedsense.data.quantities import amounts
from fedsense.data.quantities.amounts import TOLERANCE, Intervals
from fedsense.data.quantities.counter_intervals import counted
from fedsense.data.quantities.counters import Rises, rises
from fedsense.data.quantities.inference import says
from fedsense.data.quantities.net_meters import net_rises, runs_backwards
from fedsense.data.quantities.quantity_words import RAIN
from fedsense.data.quantities.sources import Source, gap_question
from fedsense.data.rows.placement import Readings, Rows, too_sparse
from fedsense.data.rows.resampling import usual_gap
from fedsense.data.times.dates import SECOND

# A step has a total if its readings cover this share of it.
_ENOUGH = 0.9

_NOTES = {
    "dips": "Left out {count:,} reading{s} of {name} that dipped or spiked and came back",
    "resets": "{name} was reset {count:,} time{s}, and what it gained just before is not known",
    "rollovers": "{name} rolled over {count:,} time{s}, and was counted through",
    "falls": "{name} runs backwards, like a net meter, so its {count:,} fall{s} count as negative",
    "unknown": "Left out {count:,} fall{s} or jump{s} of {name} that no use explains",
    "gaps": (
        "{name} rose during {count:,} gap{s} in its readings. The rise is shared evenly if the "
        "gap is at most two steps long, and is otherwise missing"
    ),
    "partial": "{name} is missing in {count:,} step{s} that its readings cover only in part",
    "short": "A few readings of {name} are absent in {count:,} step{s}, where the rest are summed",
}


class Totaller:
    """`name` is the task's name for the column."""

    def __init__(self, rows: Rows, name: str, source: Source) -> None:
        self._rows, self._name = rows, name
        self._values, self._form, self._per_second = source.values, source.form, source.per_second
        self._at_end = source.form != "counter" and rows.stamps_ends(name)
        self._step = rows.steps.step
        self._answer = rows.table.options.gaps.get(name)
        self._found: Counter[str] = Counter()
        self._left_out, self._is_nightly = 0.0, False

    def by_step(self) -> Floats:
        """For each of `rows.every_step`: its total, or else its mean for a second."""
        grid = self._rows.every_step
        found = np.full(len(grid.advance), np.nan)
        for readings, places in zip(self._rows.by_group(self._values), grid.groups(), strict=True):
            own = self._rows.distinct(readings, adds=self._form == "amount")
            if len(own.times):
                edges = np.append(grid.times[places], grid.times[places][-1] + self._step)
                found[places] = self._of_group(own, readings.times, edges)
        found[self._rows.left_out] = np.nan
        if self._at_end and self._found["read"]:
            self._rows.table.notes.append(f"Each time ends the interval of its {self._name}")
        self._report()
        return self._never_falling(found)

    def by_row(self) -> Floats:
        """In a task without a step, each row of a running total gets the rise since the last."""
        steps = self._rows.steps
        values = steps.mean(self._values)
        found = np.full(len(values), np.nan)
        for rows in np.split(np.arange(len(values)), np.flatnonzero(steps.advance == 0)[1:]):
            if len(rows := rows[~np.isnan(values[rows])]):
                gains = self._rises(
                    values[rows], None if steps.clock is None else steps.clock[rows]
                )
                rows = rows[gains.kept]
                is_next = (np.diff(rows) == 1) & (steps.advance[rows[1:]] == 1)
                is_known = is_next & ~gains.resets & ~gains.unknown
                found[rows[1:][is_known]] = gains.amounts[is_known]
        self._report()
        return self._never_falling(found)

    def _of_group(self, own: Readings, row_times: Indices, edges: Indices) -> Floats:
        if self._at_end:
            # With time running backwards, each reading starts its interval.
            own = Readings(-own.times[::-1], -own.clock[::-1], own.values[::-1])
            row_times, edges = -row_times[::-1], -edges[::-1]
        intervals, total, usual = self._intervals(own, usual_gap(row_times) or self._step)
        sums, covered = intervals.totals(edges)
        lengths = np.diff(edges)
        if self._answer == "zero":
            unknown = replace(intervals, complete=~intervals.complete).totals(edges)[1]
            # The first and last step lie outside the file, and no silence there means anything.
            covered[1:-1] = (lengths - unknown)[1:-1]
        is_whole = covered >= _ENOUGH * lengths
        end = int(row_times[-1]) + (0 if self._form == "counter" else usual)
        spanned = np.diff(edges.clip(int(row_times[0]), end))
        self._found["read"] += _count(covered)
        self._found["holed"] += _count((covered > 0) & (covered < _ENOUGH * spanned))
        self._is_nightly |= amounts.stops_every_day(own.times, usual)
        if self._per_second:
            found = sums / np.where(covered > 0, covered / SECOND, np.nan)
        else:
            self._found["partial"] += _count(~is_whole & (covered > 0))
            self._found["short"] += _count(is_whole & (covered <= lengths - usual))
            self._left_out += _difference(total, sums[is_whole].sum())
            found = np.where(is_whole, sums, np.nan)
        return found[::-1] if self._at_end else found

    def _intervals(self, own: Readings, spacing: int) -> tuple[Intervals, float, int]:
        """Also all that the readings add up to, and their usual interval."""
        step, hold = self._step, round(self._rows.table.options.hold * SECOND)
        usual = amounts.own_intervals(own.times, spacing)
        typical = int(np.median(usual))
        is_regular = 2 * amounts.are_alike(np.diff(own.times), usual[:-1]).sum() >= len(usual) - 1
        if typical > (1 + TOLERANCE) * step and not (hold and self._form != "amount"):
            if is_regular:
                raise too_sparse(self._rows.table.name, typical, step)
            if not self._answer:
                raise gap_question(self._rows, self._name, "keeps no steady interval")
        if self._form == "rate":
            found = amounts.integrated(own.times, own.values, usual, step, hold)
            return found, found.amounts.sum(), typical
        if self._form == "amount":
            if self._answer == "zero" and not is_regular:
                return amounts.events(own.times, own.values), own.values.sum(), typical
            return amounts.reported(own.times, own.values, usual, step), own.values.sum(), typical
        gains = self._rises(own.values, own.clock)
        kept = own.take(gains.kept)
        gaps = np.diff(kept.times)
        found = counted(gains, kept, step, np.inf if self._answer == "zero" else hold)
        is_shared = (gaps > 1.5 * typical) & (
            kept.times[:-1] // step != (kept.times[1:] - 1) // step
        )
        if not hold and self._answer != "zero":
            self._found["gaps"] += _count(is_shared & ~gains.resets & (gains.amounts != 0))
        # A daily total's first reading is also counted, though it is no rise.
        head = found.amounts[found.ends <= kept.times[0]].sum()
        return found, head + gains.amounts.sum(), typical

    def _rises(self, values: Floats, clock: Indices | None) -> Rises:
        # Rain that falls back is a sum over the hours just past.
        is_net = not says(self._name, RAIN) and runs_backwards(values)
        found = (net_rises if is_net else rises)(values, clock)
        self._found["falls"] += is_net * _count(found.amounts < 0)
        self._found["dips"] += len(values) - len(found.kept)
        for key in ("resets", "rollovers", "unknown"):
            self._found[key] += _count(getattr(found, key))
        return found

    def _never_falling(self, found: Floats) -> Floats:
        """Rounding can leave an ordinary counter's step just below zero."""
        return found.clip(0) if self._form == "counter" and not self._found["falls"] else found

    def _report(self) -> None:
        found, name, notes = self._found, self._name, self._rows.table.notes
        is_nightly = self._is_nightly
        is_open = not self._answer and not self._rows.table.options.hold
        if is_open and found["holed"] and (is_nightly or 2 * found["holed"] > found["read"]):
            problem = "stops every day" if is_nightly else "has gaps in most steps"
            raise gap_question(self._rows, name, problem)
        for key, text in _NOTES.items():
            if found[key]:
                notes.append(
                    text.format(name=name, count=found[key], s="s" if found[key] > 1 else "")
                )
        if self._left_out and self._form != "rate":
            notes.append(
                f"{self._left_out:,.6g} of {name}, in the file's unit, is in no step, since it "
                "falls where the readings do not cover a whole one"
            )
        if is_open and is_nightly and self._form != "rate":
            notes.append(f"{name} stops every day. If it is zero then, set gaps.{name} to zero")


def _difference(total: float, part: float) -> float:
    return 0.0 if np.isclose(total, part, rtol=1e-9) else total - part


def _count(mask: NDArray[Any]) -> int:
    return int(np.count_nonzero(mask))
