"""`data.format = "controller-log"`: lines such as `2025-03-01T06:00 temp=14.2 humidity=71`."""

from pathlib import Path

import polars as pl

from fedsense.data.series import FrameReader


class ControllerLog(FrameReader):
    def frame(self, path: Path) -> pl.DataFrame:
        """Cells may stay text: fedsense reads the times and numbers in them."""
        lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
        rows = [
            {"time": time, **dict(pair.split("=") for pair in pairs)}
            for time, *pairs in filter(None, lines)
        ]
        return pl.DataFrame(rows, infer_schema_length=None)
