"""docker-compose.yml: valid, closed to the outside, and a working platform on PostgreSQL."""

import json
import re

import pytest

from fedsense.api import TaskStatus
from fedsense_cli.audits import audit_at_home
from fedsense_client import Platform
from fedsense_ops.services import control, ports
from fedsense_platform.backend import Backend
from fedsense_platform.settings import Settings
from tests.deployment.compose_stack import ROOT, Stack, contents, validated
from tests.platform.participants import task_with_participants


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("compose"), ports.free_port()) as stack:
        stack.finish("demo")
        yield stack


def answer(stack, service, *arguments):
    done = stack.run(service, "fedsense", *arguments, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def test_only_the_tls_port_is_published_and_no_service_is_root():
    config = validated()
    services = config["services"]
    published = {name: each["ports"] for name, each in services.items() if "ports" in each}
    assert [(name, port["target"]) for name in published for port in published[name]] == [
        ("web", int(services["web"]["environment"]["FEDSENSE_TLS_PORT"]))
    ]
    for store in ("chain", "ipfs", "redis", "postgres"):
        assert all(config["networks"][each]["internal"] for each in services[store]["networks"])
    assert all("healthcheck" in each for each in services.values() if "restart" in each)

    dockerfile = (ROOT / "Dockerfile").read_text()
    assert re.findall("^USER (.*)", dockerfile, re.MULTILINE) == ["10001"]
    # Docker would give a volume at any other place to root.
    ours = [each for each in services.values() if each["image"] == services["keys"]["image"]]
    assert {mount["target"] for each in ours for mount in each["volumes"]} <= {*dockerfile.split()}


def test_one_build_renews_every_service_and_none_is_pulled():
    services = validated()["services"]
    del services["postgres"]
    assert {(each["image"], each["pull_policy"]) for each in services.values()} == {
        ("fedsense:local", "never")
    }
    started = [name for name, each in services.items() if "profiles" not in each]
    assert [name for name in started if "build" in services[name]] == ["keys"]


def test_an_own_certificate_reaches_the_web_server(tmp_path):
    variables = {"CERTIFICATES": str(tmp_path), "PUBLIC_URL": "https://sensing.example.org"}
    services = validated("deploy/own-certificate.yml", **variables)["services"]
    assert {mount["target"] for mount in services["web"]["volumes"]} == {"/data", "/certificates"}


def test_the_demo_passes_its_audit_on_postgresql(stack):
    assert re.search(r"Audit +pass", (stack.folder / "logs/demo0.log").read_text())
    assert not (stack.volume("home") / "platform.db").exists()
    # The machine's own disk is no part of what is tested.
    found = json.loads(stack.run("web", "fedsense", "doctor", "--json").stdout)
    assert ({each["check"] for each in found["problems"]} - {"disk"}, found["not_checked"]) == (
        set(),
        [],
    )


def test_each_store_holds_its_own_secret_and_no_other(stack):
    secrets = {each.name: each.read_bytes() for each in (stack.volume("home") / "keys").iterdir()}
    for store in ("chain", "ipfs", "redis"):
        held = contents(stack.volume(store) / "keys").values()
        assert [name for name, secret in secrets.items() if secret in held] == [store]
    logs = b"".join(contents(stack.folder / "logs").values())
    assert not any(secret.hex().encode() in logs for secret in secrets.values())


def test_a_worker_s_own_home_reaches_the_platform_only_with_its_key(stack, cli, tmp_path):
    home = tmp_path / "worker"
    answer(stack, "web", "serve", "worker-home", home)
    assert Backend(Settings.load(home)).ledger.task_count()
    assert [key.name for key in (home / "keys").iterdir()] == ["relayer"]
    assert stack.run("web", "fedsense", "serve", "worker-home", home).returncode == 2

    (home / "keys" / "relayer").unlink()
    refused = cli("serve", "start", "worker", "--home", home, timeout=60)
    assert (refused.status, "not the key of this platform's relayer" in refused.stderr) == (2, True)


def test_a_worker_s_own_home_keeps_the_platform_s_settings(cli, tmp_path):
    first, given = tmp_path / "first", {"FEDSENSE_DATABASE_HOST": "db.example.org"}
    Settings.remember(first, confirmations=12, keep_updates="90d").relayer_secret()
    command = ("serve", "worker-home", tmp_path / "second", "--home", first)
    assert "PostgreSQL" in cli(*command).stderr
    assert "set redis_host, ipfs_host, chain_host" in cli(*command, env=given).stdout
    copied = Settings.load(tmp_path / "second")
    assert (copied.confirmations, copied.keep_updates) == (12, 90 * 86400)
    assert copied.database_url.endswith("@db.example.org:5432/fedsense")


def test_a_backup_taken_in_mid_round_goes_on_in_a_new_home(stack, cli, tmp_path, monkeypatch):
    pin = Settings.stored(stack.volume("home"))["tls_fingerprint"]
    token = answer(stack, "web", "operator", "token")["token"]
    operator = Platform(f"{stack.url}#pin={pin}", token)
    task, participants = task_with_participants(operator, 3, rounds=3)
    for participant in participants:
        participant.send_update(1)
    early = participants[0].send_update(2)
    made = answer(stack, "maintenance", "backup", tmp_path / "backup.zip")
    stack.close()

    home = tmp_path / "home"
    stack.volume("home").rename(tmp_path / "lost")
    spares = {"XDG_CONFIG_HOME": stack.volume("backup-passphrases")}
    assert cli("restore", tmp_path / "backup.zip", "--home", home, env=spares).status == 0
    monkeypatch.delenv("FEDSENSE_CHAIN_PROGRAM")
    # The old certificate, invitations, tokens and sessions all still serve.
    with control.running(home) as settings:
        assert participants[0].send_update(2) == early
        for number, senders in ((2, participants[1:]), (3, participants)):
            for participant in senders:
                participant.send_update(number)
        assert operator.watch(task, 2).status == TaskStatus.FINISHED
        assert [audit_at_home(settings, each) for each in (1, task)] == ["pass", "pass"]
    assert (made["format"], made["missing"]) == ("fedsense-backup/2", [])


def test_an_online_ipfs_node_publishes_its_swarm_port_alone():
    node = validated("deploy/ipfs-online.yml")["services"]["ipfs"]
    [port] = node["ports"]
    assert (str(port["target"]), "outside" in node["networks"]) == (
        node["environment"]["FEDSENSE_IPFS_SWARM_PORT"],
        True,
    )
