"""Ganache's time passes while it runs, whatever the machine's clock does."""

import time

import pytest

from fedsense_ops.services import chain
from tests.ops.serving import serving

DAY = 86_400
# Far more than a test takes, and far less than any jump.
SLACK = 3600
SHIFTED_DATE = """
const shift = () => 1000 * Number(require("node:fs").readFileSync(process.env.CLOCK_SHIFT));
const Real = Date;
globalThis.Date = class extends Real {
  constructor(...given) { super(...(given.length ? given : [Real.now() + shift()])); }
  static now() { return Real.now() + shift(); }
};
"""


@pytest.fixture
def set_clock(tmp_path, monkeypatch):
    """`set_clock(seconds)` puts the clock that Node sees that far ahead."""
    (tmp_path / "clock.js").write_text(SHIFTED_DATE)
    (shift := tmp_path / "shift").write_text("0")
    monkeypatch.setenv("NODE_OPTIONS", f"--require={tmp_path / 'clock.js'}")
    monkeypatch.setenv("CLOCK_SHIFT", str(shift))
    monkeypatch.setenv("FEDSENSE_CHAIN_PROGRAM", "ganache")
    return lambda seconds: shift.write_text(str(seconds))


def call(settings, method, *params):
    return chain.call(settings.chain_url, method, *params, timeout=60)


def next_block_time(settings):
    call(settings, "evm_mine")
    return int(call(settings, "eth_getBlockByNumber", "latest", False)["timestamp"], 16)


def test_neither_a_jump_of_the_clock_nor_an_outage_moves_the_chains_time(tmp_path, set_clock):
    times = [int(time.time())]
    with serving("chain", chain, tmp_path) as (settings, process):
        for shift in (0, 15 * DAY, -15 * DAY):
            set_clock(shift)
            times.append(next_block_time(settings))
        time.sleep(1.1)
        times.append(next_block_time(settings))
        # It has saved no time yet, like the chain of an earlier release.
        process.kill()
    assert times[-1] > times[-2]

    for shift in (15 * DAY, -15 * DAY):
        set_clock(shift)
        with serving("chain", chain, tmp_path) as (settings, _):
            times.append(next_block_time(settings))

    assert times == sorted(times)
    assert times[-1] < times[0] + SLACK


def test_time_that_was_added_is_kept_though_no_block_holds_it(tmp_path, set_clock):
    with serving("chain", chain, tmp_path) as (settings, _):
        start, snapshot = next_block_time(settings), call(settings, "evm_snapshot")
        call(settings, "evm_increaseTime", 9 * DAY)
        assert 0 <= next_block_time(settings) - (start + 9 * DAY) < SLACK
        call(settings, "evm_revert", snapshot)
        assert 0 <= next_block_time(settings) - start < SLACK
        call(settings, "evm_setTime", (start + 2 * DAY) * 1000)

    with serving("chain", chain, tmp_path) as (settings, _):
        assert abs(next_block_time(settings) - (start + 2 * DAY)) < SLACK
