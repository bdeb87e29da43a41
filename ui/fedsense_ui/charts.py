"""Line charts, as the data that the browser draws them from."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from math import isfinite
from typing import Self


@dataclass(frozen=True)
class Line:
    label: str
    # None or NaN leaves a gap.
    values: Sequence[float | None]
    # Drawn dashed and grey, as something to compare against.
    baseline: bool = False


@dataclass(frozen=True)
class Chart:
    x: Sequence[float]
    lines: Sequence[Line]
    x_label: str = "Round"
    # Whether `x` is in Unix seconds. Such times are shown in UTC.
    is_time: bool = False
    y_range: tuple[float, float] | None = None
    # Whether lines run on across missing values.
    spans_gaps: bool = False

    @classmethod
    def of_file(cls, places: Sequence[str | int], lines: Sequence[Line], counted: str) -> Self:
        """Over ISO times, shown as the file's own clock gives them, or else over a count."""
        x = [_clock(at) if isinstance(at, str) else at for at in places]
        is_time = any(isinstance(at, str) for at in places)
        return cls(x, lines, "Time" if is_time else counted, is_time)

    @property
    def json(self) -> str:
        return json.dumps(
            {
                "data": [_plain(self.x), *(_plain(line.values) for line in self.lines)],
                "lines": [{"label": each.label, "baseline": each.baseline} for each in self.lines],
                "xLabel": self.x_label,
                "isTime": self.is_time,
                "spanGaps": self.spans_gaps,
                "yRange": self.y_range,
            },
            separators=(",", ":"),
        )


def _clock(moment: str) -> float:
    return datetime.fromisoformat(moment).replace(tzinfo=UTC).timestamp()


def _plain(values: Sequence[float | None]) -> list[float | None]:
    return [float(each) if each is not None and isfinite(each) else None for each in values]
