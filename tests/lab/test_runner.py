"""`demo`, `run`, `simulate` and `task`, as a user types them."""

import pytest

from fedsense_lab.demo import write_demo
from tests.public_data import scenario


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("weather"))


def settings(*changes):
    return [part for change in changes for part in ("--set", change)]


def test_the_demo_beats_persistence_and_passes_its_audit(cli, platform):
    demo = cli("demo", "--exit", "--json", "--home", platform.home)
    assert demo.status == 0, demo.stderr
    assert demo.json["score"] < demo.json["baseline"]
    assert demo.json["attacker_pay_share"] < 0.03
    assert demo.json["audit"] == "pass"


def test_thirty_agents_in_two_processes_give_the_simulated_model_for_little_gas(
    cli, platform, weather
):
    changes = settings(
        "rounds=3",
        "train.steps=5",
        "fleet.size=30",
        "fleet.processes=2",
        'fleet.partition="random"',
        'fleet.attackers=[{attack="alie", count=2}, {attack="nan"}]',
    )
    real = cli("run", weather, "--json", "--home", platform.home, *changes)
    simulated = cli("simulate", weather, "--json", *changes)

    assert (real.status, simulated.status) == (0, 0), real.stderr + simulated.stderr
    assert real.json["model_sha256"] == simulated.json["model_sha256"]
    assert real.json["members"] == simulated.json["members"]
    assert real.json["audit"] == "pass"
    assert max(real.json["gas_used"][1:]) <= 30 * 20_000


def test_beijing_with_three_biased_sensors(cli, tmp_path):
    beijing = scenario("beijing", "beijing_air", tmp_path)
    biased = 'fleet.attackers=[{attack="sensor-bias", count=3}]'
    result = cli("simulate", beijing, "--json", *settings(biased)).json
    assert result["score"] <= 0.89 * result["baseline"]
    assert result["honest_rejected"] <= 0.02
    assert result["attacker_pay_share"] <= 0.03


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("rouds=3", "did you mean 'rounds'"),
        ('fleet.files="none-*.csv"', "matches no file"),
        ('data.features=["tmp"]', "tmp"),
    ],
)
def test_a_wrong_task_file_gets_one_message_and_starts_nothing(
    cli, weather, tmp_path, change, message
):
    refused = cli("run", weather, "--home", tmp_path / "home", *settings(change))
    assert (refused.status, len(refused.stderr.splitlines())) == (2, 1)
    assert message in refused.stderr
    assert not (tmp_path / "home").exists()


def test_an_operator_publishes_invites_and_stops(cli, platform, weather):
    def task(*arguments):
        done = cli("task", *arguments, "--home", platform.home, "--json")
        assert done.status == 0, done.stderr
        return done.json

    number = task("publish", weather, *settings('data.reference="JFK.csv"'))["id"]
    assert task("invite", number)["url"].startswith(f"{platform.url}/join/{number}#invite=")
    assert task("list")["tasks"][0]["status"] == "waiting"
    assert task("stop", number)["status"] == "stopped"
    assert [each["void"] for each in task("show", number)["history"]] == [True]


def test_without_a_platform_commands_say_how_to_start_one(cli, tmp_path):
    listed = cli("task", "list", "--home", tmp_path)
    assert listed.status == 3
    assert "fedsense up" in listed.stderr
