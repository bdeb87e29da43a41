import gzip
import json
import struct

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from fedsense.errors import BadInputError
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import draft_task
from fedsense_cli.commands.bench import bench
from fedsense_lab.attacks import ATTACKS
from fedsense_lab.attacks.base import Knowledge
from fedsense_lab.demo import write_demo
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate, simulate_rounds

UNFILTERED, ORACLE = 'defence.name="none"', 'defence.name="oracle"'
# One file is rightly paid once, which test_layers.py holds.
TRIED = set(ATTACKS.names()) - {"under-threshold", "on-off", "sensor-bias", "one-file"}
# The default filter is measured on these, and so must not be shaped to pass them.
HELD_OUT = {"alie", "min-max", "fang", "sybil", "distributed-backdoor"}
# Version 1 was not made for these.
JUNK = {"shuffled", "invented", "wrong-unit"}
TASK = """
name = "Shapes"
kind = "classify"
rounds = 6
payout.name = "equal"
train = {lr = 0.02, batch_size = 32, steps = 6}
model.hidden = [16]
fleet = {partition = "random", size = 10, seed = 1, files = "%s"}
[data]
reference_rows = 200
"""


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Noisy 8 x 8 patterns of four kinds, as a table and as images."""
    folder, rng = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    labels = rng.integers(0, 4, 2000).astype(np.uint8)
    sources = rng.normal(0, 0.7, (2000, 12)) + np.eye(4, 12)[labels] * 2
    patterns = rng.normal(size=(12, 8, 8)).cumsum(axis=2)
    pixels = 128 + 8 * np.tensordot(sources, patterns, 1) + rng.normal(0, 3, (2000, 8, 8))
    pixels = pixels.clip(0, 255).astype(np.uint8)

    table = pl.DataFrame(pixels.reshape(-1, 8), schema=list("abcdefgh"))
    table.with_columns(shape=labels.repeat(8)).write_csv(folder / "shapes.csv")
    columns = f"features = {list('abcdefgh')}\ntarget = 'shape'\nwindow = 8\nstride = 8"
    (folder / "table.toml").write_text(TASK % "*.csv" + columns)

    images = struct.pack(">4I", 2051, 2000, 8, 8) + pixels.tobytes()
    (folder / "a-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
    names = struct.pack(">2I", 2049, 2000) + labels.tobytes()
    (folder / "a-labels-idx1-ubyte.gz").write_bytes(gzip.compress(names))
    (folder / "images.toml").write_text(TASK % "*images*.gz" + "format = 'idx'")
    return folder


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("weather"))


def fleet(path, attack, *overrides):
    name, *options = attack.split(",") if attack else [None]
    entry = ",".join([f'attack="{name}"', "count=3", *options])
    attackers = f"fleet.attackers=[{{{entry}}}]" if name else "fleet.attackers=[]"
    return assemble_fleet(read_task_file(path, [attackers, *overrides]), simulated=True)


def run(path, attack, *overrides):
    return simulate(fleet(path, attack, *overrides))


def forge(name, honest):
    rng = np.random.default_rng(0)
    knowledge = Knowledge(lambda: honest[0], lambda: honest[0], lambda: honest, honest[1], rng)
    return ATTACKS.build(name).disguised(knowledge)


@pytest.fixture
def honest():
    return np.random.default_rng(0).normal(0.5, 1, (7, 300)).astype(np.float32)


def test_min_max_goes_back_exactly_as_far_as_the_honest_lie_apart(honest):
    forged = forge("min-max", honest)
    widest = np.linalg.norm(honest[:, None] - honest, axis=2).max()
    assert np.linalg.norm(honest - forged, axis=1).max() == pytest.approx(widest, rel=1e-4)
    assert (forged - honest.mean(axis=0)) @ honest.mean(axis=0) < 0


def test_fang_lies_outside_the_honest_range_on_the_wrong_side(honest):
    forged, rising = forge("fang", honest), honest.mean(axis=0) > 0
    assert np.where(rising, forged <= honest.min(axis=0), forged >= honest.max(axis=0)).all()


def test_on_off_earns_trust_and_then_attacks_in_bursts():
    active = [number for number in range(14) if ATTACKS.build("on-off").is_active(number)]
    assert active == [5, 6, 7, 11, 12, 13]


@pytest.mark.parametrize(
    ("defence", "attack"),
    [
        *(("default", it) for it in (*sorted(TRIED - HELD_OUT), "ipm,jitter=0.3")),
        *(("version-1", it) for it in (*sorted(TRIED - JUNK), "on-off,wait=2", "ipm,jitter=0.3")),
    ],
)
def test_a_filter_pays_the_honest_and_not_the_attackers(shapes, defence, attack):
    result = run(shapes / "table.toml", attack, f'defence.name="{defence}"')
    # Copiers are told from authors by their records, and at first nobody has one.
    copiers = {"version-1": 0.08, "default": 0.15}[defence]
    # Three of ten who pass in one round of six get 5%.
    assert round(result.attacker_pay_share, 6) <= (copiers if attack == "copy" else 0.05)
    assert result.honest_rejected <= (0.15 if attack == "copy" else 0.025)
    assert result.score > 0.85


@pytest.mark.parametrize("attack", ["ipm,factor=3", "sign-flip,factor=3"])
def test_attacks_do_damage_unfiltered(shapes, attack):
    path = shapes / "table.toml"
    assert run(path, attack, UNFILTERED).score < run(path, attack, ORACLE).score - 0.05


@pytest.mark.parametrize("reference_rows", [200, 0])
@pytest.mark.parametrize("model", ["mlp", "cnn", "lstm", "gru"])
@pytest.mark.parametrize(("defence", "from_round"), [("default", 3), ("version-1", 1)])
def test_every_model_is_defended_with_or_without_reference_data(
    shapes, defence, from_round, model, reference_rows
):
    # The default filter tells a stuck sensor by the reference.
    stuck = '{attack="stuck-sensor"}' if reference_rows or defence == "version-1" else ""
    attackers = f'fleet.attackers=[{{attack="noise"}}, {{attack="sign-flip"}}, {stuck}]'
    chosen = [f'model.type="{model}"', f"data.reference_rows={reference_rows}", "rounds=3"]
    task = read_task_file(shapes / "table.toml", [attackers, f'defence.name="{defence}"', *chosen])
    crowd = assemble_fleet(task)
    honest = {site.address for site in crowd.active if not site.attack}

    for record, _ in simulate_rounds(crowd):
        accepted = {it.name for it in record.decision.verdicts if it.accepted}
        assert accepted == honest if record.number >= from_round else accepted >= honest


@pytest.mark.parametrize("form", ["table", "images"])
def test_a_backdoor_works_unfiltered_and_not_under_the_default(shapes, form):
    path = shapes / f"{form}.toml"
    attack = "backdoor"
    unfiltered, oracle = (run(path, attack, name) for name in (UNFILTERED, ORACLE))
    assert unfiltered.backdoor_success > 0.4
    assert run(path, attack).backdoor_success <= oracle.backdoor_success + 0.05 < 0.2


def test_a_backdoor_raises_forecasts(weather):
    assert run(weather, "backdoor", UNFILTERED, "rounds=4").backdoor_success > 0.5
    assert run(weather, "backdoor", "rounds=4").backdoor_success < 0.1


def test_the_under_threshold_attacker_passes_and_does_little_harm(shapes):
    path = shapes / "table.toml"
    result = run(path, "under-threshold")
    assert result.attackers_accepted > 0.8
    assert result.model_sha256 != run(path, None).model_sha256
    assert result.score > run(path, "noise", ORACLE).score - 0.02


def test_seasons_and_short_or_half_day_records_cost_nobody_a_round(weather):
    uneven = "fleet.uneven=[{count=2, rows=400}, {count=2, hours=[18, 6]}]"
    crowd = fleet(weather, None, uneven, "rounds=4", "train.steps=25")
    hours = [site.train.times.astype("datetime64[h]").astype(int) % 24 for site in crowd.sites]
    assert sum(len(site.train) == 400 for site in crowd.sites) == 2
    assert sum(not ((each >= 6) & (each < 18)).any() for each in hours) == 2
    assert simulate(crowd).honest_rejected == 0


def test_someone_offline_half_the_time_is_paid_in_full_for_the_rest(shapes):
    result = run(shapes / "table.toml", None, "fleet.uneven=[{offline=0.5}]", "rounds=12")
    absentee, *others = sorted(result.members, key=lambda member: member.rounds)
    assert 2 < absentee.rounds < 10
    assert absentee.tokens / absentee.rounds >= 0.95 * others[0].tokens / others[0].rounds


def test_a_hook_beside_the_task_file_is_an_attack(shapes):
    (shapes / "mine.py").write_text(
        "def flip(own, honest, previous, rng):\n"
        "    assert honest.shape == (7, len(own)) and previous.shape == own.shape\n"
        "    honest[:] = rng.random()\n"
        "    return -own\n"
    )
    ours, built_in = (
        run(shapes / "table.toml", name, UNFILTERED, "rounds=2")
        for name in ("mine.py:flip", "sign-flip")
    )
    assert ours.model_sha256 == built_in.model_sha256


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        ("absent.py:f", "cannot load the attack in .*absent.py"),
        ("bad.py:shrot", "did you mean 'short'"),
        ("bad.py:short", r"returned shape \(3,\)"),
        ("bad.py:fails", "ZeroDivisionError"),
        ("sign-flop", "did you mean 'sign-flip'"),
    ],
)
def test_a_wrong_attack_gets_one_clear_message(shapes, attack, message):
    (shapes / "bad.py").write_text("short = lambda own, *_: own[:3]\nfails = lambda *_: 1 / 0")
    with pytest.raises(BadInputError, match=message):
        run(shapes / "table.toml", attack)


def test_only_a_simulation_may_have_the_oracle(shapes):
    task = read_task_file(shapes / "table.toml", [ORACLE])
    with pytest.raises(BadInputError, match="only simulate"):
        assemble_fleet(task)
    with pytest.raises(BadInputError, match="oracle"):
        draft_task(task.settings, fleet(shapes / "table.toml", None).test, seed=1)


def test_the_benchmark_tabulates_plots_and_resumes(shapes, tmp_path):
    log, plot = tmp_path / "runs.jsonl", tmp_path / "plot.png"
    command = f"defence {shapes}/table.toml,rounds=3 --seed 1 --attack ipm --log {log}".split()
    command += ["--filter", "default", "--filter", "none"]

    cells = json.loads(CliRunner().invoke(bench, [*command, "--json"]).stdout)["cells"]
    printed = CliRunner().invoke(bench, [*command, "--plot", str(plot)]).stdout

    default, unfiltered = cells
    assert default["score_lost"] < 1 < unfiltered["score_lost"]
    assert (default["attacker_pay_share"], unfiltered["attacker_pay_share"]) == (0, 30)
    assert "30.0 (ipm)" in printed
    assert len(log.read_text().splitlines()) == 2
    assert plot.read_bytes().startswith(b"\x89PNG")
