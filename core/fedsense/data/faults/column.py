"""Runs each test on one column, and puts what it finds into words and remedies."""

from collections.abc import Iterable, Iterator

import numpy as np

from fedsense.data.advice import DataProblem, Kind, Remedy, Span, remedy
from fedsense.data.examples import Mask, Provenance
from fedsense.data.faults.expected import Change, Expected
from fedsense.data.faults.outliers import error_code
from fedsense.data.faults.remedies import (
    and_then,
    explanation,
    figure,
    leaving_out,
    reading_as,
    spans_of,
    when,
)
from fedsense.data.faults.running_totals import counted_steps
from fedsense.data.faults.signal import DAY, Signal, runs
from fedsense.data.faults.stuck import stuck_steps
from fedsense.data.faults.wrong_units import Guess, odd_parts
from fedsense.data.quantities.inference import unit_of
from fedsense.data.units import symbol
from fedsense.spec.data import ColumnSummary, DataSettings, ReadOptions

# A fault in a smaller share of the steps is let pass, unless it is this long or is still going on.
_SMALL_SHARE, _LONG_DAYS = 0.02, 7
# With a fault in this share of the steps, the rest are taken to have it too.
_NEARLY_ALL = 0.95


class ColumnCheck:
    """Each test sees only the steps that the tests before it passed."""

    def __init__(
        self,
        name: str,
        signal: Signal,
        data: DataSettings,
        reference: ColumnSummary | None,
        origin: Provenance | None,
    ) -> None:
        self._name, self._signal, self._data, self._origin = name, signal, data, origin
        self._unit = unit_of(data, name)
        self._expected = Expected.of(name, self._unit, reference)
        self._options = origin.options if origin else ReadOptions()
        unit, applied = origin.units.get(name, (None, ())) if origin else (None, ())
        self._read_as = (
            unit if self._unit or name in self._options.units else None,
            Change(*applied),
        )
        self._passed = np.ones(len(signal), dtype=np.bool_)

    def problems(self, *, may_be_still: bool) -> Iterator[DataProblem]:
        """`may_be_still` says that keeping still could be just what the file's labels describe."""
        if stated := self._stated_unit():
            yield stated
            return
        yield from self._counter()
        yield from self._stuck()
        yield from self._error_code()
        yield from self._units(may_be_still)
        yield from self._out_of_range()

    @property
    def _rest(self) -> Signal:
        return self._signal if self._passed.all() else self._signal[self._passed]

    def _fail(self, among_rest: Mask) -> Mask:
        """Takes steps from the later tests, and gives their places among all of the steps."""
        found = np.zeros_like(self._passed)
        found[self._passed] = among_rest
        self._passed &= ~found
        return found

    def _spans(self, found: Mask) -> tuple[Span, ...]:
        return spans_of(self._signal, found, self._origin)

    def _stated_unit(self) -> DataProblem | None:
        """A task that gives no unit converts nothing, even where the file names another."""
        name, supposed, origin = self._name, self._expected.unit, self._origin
        if self._unit or not supposed or not origin or name in self._options.units:
            return None
        if not self._expected.profile.is_steady:
            return None
        written = symbol(origin.units.get(name, ("",))[0] or "")
        if written == supposed or written not in self._expected.profile.units:
            return None
        message = f"{name} is in {written}, and the task's reference seems to be in {supposed}."
        mend = reading_as(name, Guess(Change(), written), supposed, self._options)
        return DataProblem(kind="unit", column=name, message=message, remedies=(mend,))

    def _counter(self) -> Iterator[DataProblem]:
        name, found = self._name, self._fail(counted_steps(self._signal, self._expected))
        if not found.any():
            return
        if found.mean() >= _NEARLY_ALL:
            found[:], self._passed[:] = True, False
        message = f"{name} rises like a running total {self._when(found)}."
        mend = remedy(f"Read {name} as a running total", f"quantities.{name}", "counter")
        mends = [] if self._options.quantity(name) == "counter" else [mend]
        yield self._problem("counter", message, found, self._mending(found, mends))

    def _stuck(self) -> Iterator[DataProblem]:
        if not len(rest := self._rest):
            return
        found = self._fail(stuck_steps(rest, self._expected, self._options.hold))
        # With labels and no times, 24 steps may be a moment in which nothing moves.
        is_timeless = not self._data.horizon and not self._signal.has_dates
        if not self._matters(found) or (is_timeless and found.mean() < 0.9):
            return
        values, remedies = np.unique(self._signal.values[found]), self._mending(found, [])
        if len(values) == 1 and not remedies and not found.all():
            remedies = (self._as_code(float(values[0]))[1],)
        seen = f"stays at {figure(values[0], 6)}" if len(values) == 1 else "does not change"
        message = f"{self._name} {seen} {self._when(found)}. Check the sensor."
        yield self._problem("stuck", message, found, remedies)

    def _error_code(self) -> Iterator[DataProblem]:
        rest = self._rest
        if (code := error_code(rest, self._expected)) is None:
            return
        found, (written, mend) = self._fail(rest.values == code), self._as_code(code)
        message = f"{self._name} is exactly {written} {self._when(found)}, like an error code."
        yield self._problem("range", message, found, (mend, *self._mending(found, [])))

    def _units(self, may_be_still: bool) -> Iterator[DataProblem]:
        rest = self._rest
        parts = odd_parts(rest, self._expected, self._read_as, may_be_still=may_be_still)
        groups: dict[Guess | None, tuple[Mask, tuple[Guess, ...]]] = {}
        for part in parts:
            blank = (np.zeros(len(rest), dtype=np.bool_), part.guesses)
            groups.setdefault(next(iter(part.guesses), None), blank)[0][part.steps] = True
        places = np.flatnonzero(self._passed)
        for among_rest, guesses in groups.values():
            found = np.zeros_like(self._passed)
            found[places[among_rest]] = True
            self._passed &= ~found
            if self._matters(found):
                # What an earlier test took away does not make this a fault of only a part.
                yield self._odd_level(found | among_rest.all(), rest[among_rest], guesses)

    def _odd_level(self, found: Mask, part: Signal, guesses: tuple[Guess, ...]) -> DataProblem:
        name, usual = self._name, self._expected.reference
        assert usual is not None
        own = _range(*part.usual) if any(part.usual) else _range(0, part.level)
        unit = f" {self._unit}" if self._unit else ""
        beside = f"where the task's reference has {_range(usual.low, usual.high)}{unit}"
        if not found.all():
            # In another season, the odd part may look more like the reference than the rest does.
            beside = f"but {_range(*self._signal[~found].usual)} otherwise"
        seen = f"{name} is mostly {own} {self._when(found)}"
        message = f"{seen}, {beside}. {explanation(guesses)}"
        supposed = None if self._unit else self._expected.unit
        mends = [reading_as(name, each, supposed, self._options) for each in guesses]
        kind: Kind = "unit" if guesses else "range"
        return self._problem(kind, message, found, self._mending(found, mends))

    def _out_of_range(self) -> Iterator[DataProblem]:
        declared = self._data.ranges.get(self._name)
        if not (limits := declared or self._expected.limits):
            return
        values = self._rest.values
        found = self._fail((values < limits[0]) | (values > limits[1]))
        if found.mean() <= _SMALL_SHARE / (2 if declared else 1):
            return
        outside, (low, high) = np.sort(self._signal.values[found]), map(figure, limits)
        message = (
            f"{self._name} is outside {low} to {high} {self._when(found)}, for instance at "
            f"{figure(outside[len(outside) // 2], 6)}."
        )
        mend = remedy("Take those for missing values", f"keep.{self._name}", f"{low}..{high}")
        remedies = () if found.all() else (mend, *self._mending(found, []))
        yield self._problem("range", message, found, remedies)

    def _matters(self, found: Mask) -> bool:
        starts, lengths = runs(found)
        longest = lengths[found[starts]].max(initial=0) * self._signal.step
        is_long = self._signal.has_dates and longest >= _LONG_DAYS * DAY
        return bool(found.mean() >= _SMALL_SHARE or found[-1] or is_long)

    def _mending(self, found: Mask, mends: list[Remedy]) -> tuple[Remedy, ...]:
        """An option holds for the whole file, so a fault of a part costs one part or the other."""
        if found.all():
            return tuple(mends)
        # The step at either end may be a mean of sound and faulty readings, which nothing mends.
        inner = found & np.append(True, found[:-1]) & np.append(found[1:], True)
        without, only = (leaving_out(self._signal, each, self._origin) for each in (found, ~inner))
        switched = [and_then(mend, rest) for mend in mends[:1] for rest in only]
        # What the sensor does now is what its next readings will do.
        return (*switched, *without) if found[-1] else (*without, *switched)

    def _as_code(self, value: float) -> tuple[str, Remedy]:
        """The value as the file has it, and the remedy that takes it for a missing one."""
        name, applied = self._name, self._read_as[1]
        raw = (value - applied.shift) / applied.factor / self._options.scale.get(name, 1.0)
        # Undoing a conversion spoils the last digits.
        written = figure(raw, None) if raw == value else figure(round(raw, 4), 6)
        codes = f"{self._options.codes.get(name, '')} {written}".strip()
        return written, remedy(f"Take {written} for a missing value", f"codes.{name}", codes)

    def _problem(
        self, kind: Kind, message: str, found: Mask, remedies: Iterable[Remedy]
    ) -> DataProblem:
        spans = self._spans(found)
        return DataProblem(
            kind=kind, column=self._name, message=message, spans=spans, remedies=tuple(remedies)
        )

    def _when(self, found: Mask) -> str:
        return when(self._spans(found), found)


def _range(low: float, high: float) -> str:
    """Both ends to the last digit that the larger has, so that a night's 0.00001 is 0."""
    digits = 3 - int(np.floor(np.log10(max(abs(low), abs(high)) or 1)))
    return " to ".join(figure(round(end, digits)) for end in (low, high))
