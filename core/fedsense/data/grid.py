"""Readings on a regular grid of steps, and the windows cut from it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fedsense.data.arrays import blocks
from fedsense.data.examples import Categories, Examples, Indices, Mask, Origin, Provenance
from fedsense.data.features import calendar_waves, one_hot, waves
from fedsense.data.quantities.inference import SUMMED, turn_in, unit_of
from fedsense.limits import LIMITS
from fedsense.spec.data import DataSettings, Quantity

Values = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class TimeGrid:
    """One row for each step that has a reading, group after group. NaN is a missing value."""

    data: DataSettings
    categories: Categories
    labels: tuple[str, ...]
    # How many steps each row lies after the one before; 0 where a group starts.
    advance: Indices
    # A category or a label is held as its place in `categories` or `labels`.
    features: list[Values]
    target: Values
    # Microseconds: since 1970 in UTC, on the local clock, and in one step.
    times: Indices | None = None
    clock: Indices | None = None
    step: int = 0
    origin: Origin | None = None
    # Whatever was assumed or left out, in plain words.
    notes: tuple[str, ...] = ()
    # These two are passed on to `Examples`.
    quantities: dict[str, Quantity] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    provenance: Provenance | None = None

    def split(self, test_share: float) -> tuple[Self, Self]:
        firsts = np.flatnonzero(self.advance == 0)
        sizes = np.diff(firsts, append=len(self.advance))
        cuts = firsts + sizes - np.round(sizes * test_share).astype(np.int64)
        in_test = np.arange(len(self.advance)) >= np.repeat(cuts, sizes)
        advance = self.advance.copy()
        advance[cuts[cuts < firsts + sizes]] = 0
        parted = replace(self, advance=advance)
        return parted._rows(~in_test), parted._rows(in_test)

    def examples(self, *, with_targets: bool) -> Examples:
        data, grid = self.data, self.with_empty_steps(self.data.max_gap)
        opens = grid.advance == 0

        def filled(name: str | None, values: Values) -> Values:
            is_amount = self.quantities.get(name or "") in SUMMED
            return _fill(values, opens, data.max_gap, is_amount=is_amount)

        features = list(map(filled, data.features, grid.features))
        known = filled(data.target, grid.target) if data.horizon else grid.target
        complete = np.ones(len(opens), dtype=np.bool_)
        for values in features:
            complete &= ~np.isnan(values)
        ends = _window_ends(complete, opens, data.window, data.stride)

        if data.horizon:
            targets = _futures(known, grid.target, opens, ends, data.horizon)
            usable = ~np.isnan(targets[:, 0])
            for ahead in range(1, 1 + data.horizon if with_targets else 1):
                usable &= ~np.isnan(targets[:, ahead])
        else:
            codes = np.nan_to_num(known[ends], nan=-1).astype(np.int64)
            targets = np.array([*self.labels, ""])[codes]
            usable = (codes >= 0) | (not with_targets)
        is_one_run = len(ends) and ends[-1] - ends[0] == len(ends) - 1
        rows = slice(ends[0], ends[-1] + 1) if is_one_run else ends
        times = None if grid.times is None else grid.times[rows].view("datetime64[us]")
        origin = grid.origin and grid.origin.take(ends)
        examples = Examples(
            readings=grid._readings(features),
            starts=np.subtract(ends, data.window - 1, out=ends),
            window=data.window,
            targets=targets,
            times=times,
            categories=self.categories,
            origin=origin,
            notes=self.notes,
            quantities=self.quantities,
            units=self.units,
            provenance=grid.provenance and replace(grid.provenance, clock=grid.clock),
        )
        count = np.count_nonzero(usable)
        return examples.take(slice(count) if usable[:count].all() else np.flatnonzero(usable))

    def without_empty(self, optional: Mask) -> Self:
        """Without those of these steps that have no value. Steps must follow each other."""
        for values in (*self.features, self.target):
            optional = optional & np.isnan(values)
        rows = np.flatnonzero(~optional)
        groups = np.cumsum(self.advance == 0)[rows]
        advance = np.where(np.diff(groups, prepend=0) > 0, 0, np.diff(rows, prepend=0))
        return replace(self._rows(rows), advance=advance)

    def _rows(self, rows: Mask | Indices) -> Self:
        return replace(
            self,
            advance=self.advance[rows],
            features=[values[rows] for values in self.features],
            target=self.target[rows],
            times=None if self.times is None else self.times[rows],
            clock=None if self.clock is None else self.clock[rows],
            origin=self.origin and self.origin.take(rows),
            provenance=self.provenance and self.provenance.take(rows),
        )

    def with_empty_steps(self, max_gap: float = np.inf) -> Self:
        """With a row of NaN for each step in a gap. One past `max_gap` starts a new group."""
        if self.advance.max(initial=0) <= 1:
            return self
        advance = np.where(self.advance > max_gap + 1, 0, self.advance)
        copies = np.maximum(advance, 1)
        rows = np.repeat(np.arange(len(advance)), copies)
        early = (np.cumsum(copies) - 1)[rows] - np.arange(len(rows))
        grid = replace(self, advance=np.minimum(advance, 1))._rows(rows)
        empty = np.flatnonzero(early)
        for values in (*grid.features, grid.target):
            values[empty] = np.nan
        for times in (grid.times, grid.clock):
            if times is not None:
                times[empty] -= early[empty] * self.step
        return grid

    def _readings(self, features: list[Values]) -> Values:
        columns: list[Values] = []
        for name, values in zip(self.data.features, features, strict=True):
            if (known := self.categories.get(name)) is not None:
                columns += one_hot(values, len(known))
            elif self.quantities.get(name) == "angle":
                columns += waves(values, turn_in(unit_of(self.data, name)))
            else:
                columns.append(values)
        if self.clock is not None:
            for term in self.data.calendar:
                columns += calendar_waves(term, self.clock)
        return np.stack(columns, axis=1)


def _fill(values: Values, opens: Mask, max_gap: int, *, is_amount: bool) -> Values:
    """Carry the last reading across each gap of at most `max_gap` steps within a group.

    For an amount it is the smaller of the last two, so that a shower is not taken to go on.
    """
    holes = np.flatnonzero(np.isnan(values))
    if not len(holes):
        return values
    firsts = np.flatnonzero((np.diff(holes, prepend=-2) > 1) | opens[holes])
    sizes = np.diff(firsts, append=len(holes))
    lasts = holes[firsts] - 1
    carried = values[lasts]
    if is_amount:
        carried = np.fmin(carried, values[lasts - ~opens[lasts]])
        # The last step may still be under way, and a forecast should start before it.
        carried[opens[(lasts + 1 + sizes) % len(opens)]] = np.nan
    carried = np.where((sizes <= max_gap) & ~opens[lasts + 1], carried, np.nan)
    filled = values.copy()
    filled[holes] = np.repeat(carried, sizes)
    return filled


def _window_ends(complete: Mask, opens: Mask, window: int, stride: int) -> Indices:
    """The last row of each window, counting strides from the start of each unbroken run."""
    continues = complete & np.roll(complete, 1) & ~opens
    firsts = np.flatnonzero(complete & ~continues)
    lasts = np.flatnonzero(complete & ~np.roll(continues, -1))
    long_enough = lasts - firsts + 1 >= window
    firsts, lasts = firsts[long_enough] + window - 1, lasts[long_enough]
    counts = (lasts - firsts) // stride + 1
    # Each end lies a stride after the one before, except where a run begins.
    hops = np.full(counts.sum(), stride, dtype=np.int64)
    hops[np.cumsum(counts) - counts] = firsts - np.append(0, firsts + (counts - 1) * stride)[:-1]
    return np.cumsum(hops, out=hops)


def _futures(known: Values, real: Values, opens: Mask, ends: Indices, horizon: int) -> Values:
    """The target's last known value, then its real readings as far as the group goes."""
    LIMITS.enforce("data_bytes", 4 * len(ends) * horizon, "every window's future, together,")
    targets = np.empty((len(ends), 1 + horizon), dtype=np.float32)
    for part in blocks(len(ends)):
        rows, own = ends[part], targets[part]
        own[:, 0] = known.take(rows)
        beyond = np.zeros(len(rows), dtype=np.bool_)
        for ahead in range(1, horizon + 1):
            # Row 0 opens a group, so wrapping round also ends the last one.
            rows = rows + 1
            beyond |= opens.take(rows, mode="wrap")
            own[:, ahead] = real.take(rows, mode="wrap")
            own[beyond, ahead] = np.nan
    return targets
