"""The `table` format: a task's columns from a person's table, on the task's grid."""

from pathlib import Path

import numpy as np
import polars as pl

from fedsense.data.examples import Categories
from fedsense.data.files import unpack
from fedsense.data.grid import Grid
from fedsense.data.resampling import consecutive_steps, timed_steps
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings, ReadOptions
from fedsense.wire.records import Record, suggest


class TableReader(Record):
    def read(
        self,
        path: Path,
        data: DataSettings,
        options: ReadOptions,
        categories: Categories | None,
        *,
        with_targets: bool,
    ) -> Grid:
        content = unpack(path)
        separator = ";" if b";" in content[: content.find(b"\n")] else ","
        frame = pl.read_csv(
            content, separator=separator, null_values=["NA"], infer_schema_length=None
        )
        if data.target not in frame.columns and not with_targets and not data.horizon:
            frame = frame.with_columns(pl.lit(None, pl.String).alias(str(data.target)))
        for name in (*data.features, *data.time, data.target, data.group):
            if name and name not in frame.columns:
                raise BadInputError(f"{path} has no column {name!r}{suggest(name, frame.columns)}")
        groups = frame[data.group].rank("dense").to_numpy().astype(np.int64) if data.group else None
        if data.time:
            moment = (
                pl.datetime(*data.time)
                if len(data.time) > 2
                else pl.col(data.time[0]).str.to_datetime()
            )  # type: ignore[arg-type]
            times = frame.select(moment.dt.epoch("us")).to_series().to_numpy()
            steps = timed_steps(times, times, groups, data.step, str(path))
        else:
            steps = consecutive_steps(frame.height, groups)
        features = [steps.mean(frame[name].cast(pl.Float32).to_numpy()) for name in data.features]
        column, labels = frame[str(data.target)], ()
        if data.horizon:
            target = steps.mean(column.cast(pl.Float32).to_numpy())
        else:
            text = column.cast(pl.String).str.replace(r"^(-?\d+)\.0+$", "$1")
            labels = tuple(text.drop_nulls().unique().sort())
            target = steps.last(
                text.cast(pl.Enum(labels)).to_physical().cast(pl.Float32).to_numpy()
            )
        return Grid(
            data, {}, labels, steps.advance, features, target, steps.times, steps.clock, steps.step
        )
