import gzip
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.data.grid import TimeGrid
from fedsense.data.loading import FORMATS, column_names, load_examples, load_inputs, load_split
from fedsense.errors import BadInputError
from fedsense.spec.data import DataSettings, ReadOptions
from tests.core.data.reading import hours, read, task


def hourly(values):
    rows = zip(hours(len(values)), values, strict=True)
    return ["time,power", *(f"{time},{value}" for time, value in rows if value is not None)]


@pytest.mark.parametrize("gap", ["", None], ids=["empty cell", "no row"])
def test_a_short_gap_is_filled_from_the_past_and_is_never_a_target(save, gap):
    examples = load_examples(save(hourly([1, 2, gap, 4, 5])), task(step="1h", window=2))
    assert examples.inputs()[..., 0].tolist() == [[2, 2], [2, 4]]
    assert examples.targets.tolist() == [[2, 4], [4, 5]]
    assert examples.times.tolist() == hours(4)[2:]


def slow_windows(values, window, horizon, max_gap):
    filled = list(values)
    for at, value in enumerate(values):
        before = [i for i in range(at) if values[i] is not None]
        after = next((i for i in range(at, len(values)) if values[i] is not None), len(values))
        if value is None and before and after - before[-1] - 1 <= max_gap:
            filled[at] = values[before[-1]]
    rows = (
        filled[end - window : end] + values[end : end + horizon]
        for end in range(window, len(values) - horizon + 1)
    )
    return [row for row in rows if None not in row]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from(["read", "read", "read", "blank", "absent"]), max_size=30),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(0, 3),
)
def test_windows_equal_those_of_a_plain_loop(steps, window, horizon, max_gap):
    steps = ["read", *steps]
    values = [float(at) if step == "read" else None for at, step in enumerate(steps)]
    rows = np.flatnonzero([step != "absent" for step in steps])
    column = np.array(values, dtype=np.float32)[rows]
    data = task(window=window, horizon=horizon, max_gap=max_gap)
    grid = TimeGrid(data, {}, (), np.diff(rows, prepend=0), [column], column)
    examples = grid.examples(with_targets=True)
    found = np.hstack([examples.inputs()[..., 0], examples.targets[:, 1:]])
    assert found.tolist() == slow_windows(values, window, horizon, max_gap)


def test_no_reading_is_on_both_sides_of_a_split(save):
    path = save(hourly([0, 1, 2, 3, 4, 5, "", 7, 8, 9, 10, 11]))
    train, test = load_split(path, task(window=2), 0.5)
    assert train.targets.max() == np.nanmax(train.readings) == 5
    assert test.inputs()[0, :, 0].tolist() == [7, 8]


def test_groups_are_split_and_windowed_apart(save):
    path = save(["trial,x,label", *(f"{n // 8},{n},{'1' if n % 2 else '1.0'}" for n in range(16))])
    data = DataSettings(features="x", target="label", group="trial", window=2, stride=2, horizon=0)
    train, test = load_split(path, data, 0.25)
    assert train.inputs()[:, 0, 0].tolist() == [0, 2, 4, 8, 10, 12]
    assert test.inputs()[:, 0, 0].tolist() == [6, 14]
    assert set(train.targets) == {"1"}


def test_prediction_takes_the_last_windows_and_needs_no_label(save):
    path = save(hourly([1, 2, 3]))
    future = load_inputs(path, task(window=2, horizon=2)).targets
    np.testing.assert_equal(future, [[2, 3, np.nan], [3, np.nan, np.nan]])
    assert load_inputs(path, task(target="label", horizon=0)).targets.tolist() == ["", "", ""]


def test_irregular_repeated_and_unordered_readings_are_averaged_onto_the_grid(save):
    rows = ["23:10,7", "22:05,1", "22:50,3", "22:50,5"]
    path = save(["time,power", *(f"2024-01-30 {row}" for row in rows)])
    assert read(path, task(step="1h")) == list(zip(hours(2), [3, 7], strict=True))


def test_the_reference_defines_the_categories(save):
    data = task(features=["power", "wind"], calendar=["hour"])
    rows = ["time,power,wind", "2024-01-01 00:00,1,S", "2024-01-01 06:00,2,N"]
    categories = load_inputs(save(rows), data).categories
    names = ("power", "wind=N", "wind=S", "sin(hour)", "cos(hour)")
    assert column_names(data, categories) == names
    other = save([*rows[:1], "2024-01-01 06:00,1,s ", "2024-01-01 12:00,2,E"], "other.csv")
    readings = load_inputs(other, data, categories=categories).readings
    assert readings.tolist() == [[1, 0, 1, 1, 0], [2, 0, 0, 0, -1]]


def test_calendar_terms_follow_the_local_clock(save):
    path = save(["time,power", "2024-01-01T06:00+09:00,1"])
    readings = load_inputs(path, task(calendar=["hour", "weekday"])).readings[0]
    assert readings[1:4].tolist() == pytest.approx([1, 0, np.sin(2 * np.pi / 28)], abs=1e-6)


def test_readings_too_far_apart_for_the_step_are_explained(save):
    with pytest.raises(BadInputError, match=r"every 1:00:00.*every 0:10:00"):
        load_examples(save(hourly(range(20))), task(step="10m"))


def test_the_operators_answers_apply_only_when_no_others_are_given(save):
    path, data = save(hourly([1, 7, 3])), task(read={"missing": [7]}, max_gap=0)
    assert len(load_inputs(path, data)) == 2
    assert len(load_inputs(path, data, ReadOptions())) == 3


def test_the_bits_do_not_depend_on_the_thread_count(save):
    values = np.random.default_rng(0).lognormal(0, 4, 60_000)
    path = save(["time,power", *(f"{1_700_000_000 + 7 * n},{v}" for n, v in enumerate(values))])
    script = (
        "import sys; from tests.core.data.reading import *;"
        "print(load_inputs(sys.argv[1], task(step='1h')).readings.tobytes().hex())"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script, path], env=os.environ | {"POLARS_MAX_THREADS": threads}
        )
        for threads in "15"
    }
    assert len(outputs) == 1


def test_idx_images_take_their_labels_from_the_file_beside(save):
    images = gzip.compress(struct.pack(">4I", 0x803, 2, 2, 3) + bytes(range(12)))
    path, data = save(images, "a-images-idx3-ubyte.gz"), DataSettings(format="idx", horizon=0)
    with pytest.raises(BadInputError, match="no labels beside"):
        load_examples(path, data)
    save(gzip.compress(struct.pack(">2I", 0x801, 2) + b"\7\1"), "a-labels-idx1-ubyte.gz")
    train, test = load_split(path, data, 0.5)
    assert test.inputs().tolist() == [[[6, 7, 8], [9, 10, 11]]]
    assert [*train.targets, *test.targets] == ["7", "1"]
    with pytest.raises(BadInputError, match="cut short"):
        load_examples(save(struct.pack(">4I", 0x803, 2**31, 28, 28)), data)


def test_an_installed_package_adds_a_format(save, tmp_path, monkeypatch):
    save("Name: plug\nVersion: 1\n", "plug-1.dist-info/METADATA")
    entry = "[fedsense.format]\nmine = fedsense.data.series:TableReader\n"
    save(entry, "plug-1.dist-info/entry_points.txt")
    monkeypatch.syspath_prepend(tmp_path)
    assert "mine" in FORMATS.names()
    assert len(load_inputs(save(hourly([1, 2])), task(format="mine"))) == 2
