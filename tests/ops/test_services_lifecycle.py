"""`up`, `down` and `status` on whole homes, through crashes and interruptions."""

import hashlib
import os
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
import requests

from fedsense_client import Platform
from fedsense_ops.operators import acting_as
from fedsense_ops.services import chain, control, ports
from fedsense_ops.services import ipfs as kubo
from fedsense_ops.services.process import eventually
from fedsense_ops.services.run_folder import RunFolder
from fedsense_platform.settings import Settings
from tests.conftest import CHAIN_PROGRAM, FEDSENSE
from tests.ops.serving import serving
from tests.platform.participants import task_with_participants

NAMES = {"chain", "ipfs", "redis", "web", "worker"}
# Not the address of the plain listener, yet no other machine can reach it.
PUBLIC_HOST = "127.0.0.2" if sys.platform == "linux" else "127.0.0.1"


def processes_of(home):
    """Every live process that works in `home` or names it, found without the product's records."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(home) in process.cmdline() or process.cwd().startswith(f"{home}/"):
                found.append(process)
    return found


def pids(home):
    services = control.status(Settings.load(home))["services"]
    return {name: service["pid"] for name, service in services.items() if service["ok"]}


@pytest.fixture
def home(tmp_path):
    yield tmp_path / "home"
    control.down(tmp_path / "home")


@pytest.fixture(scope="module")
def public(cli, tmp_path_factory):
    """The settings of a home that `up --public-url --ipfs-online` started."""
    home = tmp_path_factory.mktemp("public")
    url = f"https://{PUBLIC_HOST}:{ports.free_port()}"
    Settings.remember(home, ipfs_swarm_host="127.0.0.1")
    options = ("--public-url", url, "--ipfs-online", ports.free_port())
    done = cli("up", "--home", home, *options, env={"FEDSENSE_TLS_HOST": PUBLIC_HOST})
    assert done.status == 0, done.stderr
    yield Settings.load(home)
    assert cli("down", "--home", home, "--json").json == {"stopped": True}
    assert processes_of(home) == []


def test_status_reports_every_service(cli, public):
    done = cli("--json", "status", env={"FEDSENSE_HOME": public.home})

    assert done.status == 0
    assert (done.json["url"], done.json["rpc_url"]) == (public.url, f"{public.url}/rpc")
    assert set(done.json["services"]) == NAMES
    assert all(s["ok"] and psutil.pid_exists(s["pid"]) for s in done.json["services"].values())


def test_public_url_serves_the_certificate_with_the_fingerprint(public):
    served = ssl.get_server_certificate((PUBLIC_HOST, public.tls_port))

    assert hashlib.sha256(ssl.PEM_cert_to_DER_cert(served)).hexdigest() == public.tls_fingerprint
    assert requests.get(f"{public.url}/healthz", verify=str(public.tls_cert), timeout=10).ok
    assert requests.get(f"{public.local_url}/healthz", timeout=10).ok
    with pytest.raises(requests.ConnectionError):
        requests.get(f"http://{PUBLIC_HOST}:{public.tls_port}/healthz", timeout=10)


def test_only_the_expected_ports_are_open(public):
    public = Settings.load(public.home)
    listening = {
        tuple(connection.laddr)
        for process in processes_of(public.home)
        for connection in process.net_connections()
        if connection.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)
    }

    local = (public.web_port, public.chain_port, public.ipfs_port, public.redis_port)
    local += (public.ipfs_swarm_port,)
    assert listening == {(PUBLIC_HOST, public.tls_port)} | {("127.0.0.1", port) for port in local}


def test_another_ipfs_node_fetches_a_task_and_audits_it(cli, public, tmp_path):
    with acting_as(public, "online") as operator:
        task, participants = task_with_participants(operator, 3)
        for number in (1, 2):
            for participant in participants:
                participant.send_update(number)
        assert operator.watch(task, 1).status.is_over
    address = cli("status", "--home", public.home, "--json").json["ipfs_address"]
    # It has no way to find a peer, so all that it fetches is from the one that it is given.
    Settings.remember(tmp_path, ipfs_swarm_host="127.0.0.1", ipfs_swarm_port=ports.free_port())

    with serving("ipfs", kubo, tmp_path) as (own, _):
        headers = {"Authorization": f"Bearer {own.ipfs_token}"}
        api = f"{own.ipfs_url}/api/v0"
        assert requests.post(f"{api}/swarm/connect?arg={address}", headers=headers, timeout=30).ok
        where = ("--rpc", public.chain_url, "--contract", operator.domain.contract, "--ipfs", api)
        options = ("--full", "--home", public.home, "--json")
        done = cli("audit", task, *where, *options, env={"FEDSENSE_IPFS_TOKEN": own.ipfs_token})

    assert (done.status, done.json["rounds"], done.json["full"]) == (0, 2, True)
    assert requests.post(f"{public.ipfs_url}/api/v0/id", timeout=10).status_code == 403


def test_secrets_stay_out_of_arguments_and_logs(public):
    arguments = [" ".join(process.cmdline()) for process in processes_of(public.home)]
    logs = [log.read_text() for log in (public.home / "logs").iterdir()]

    for name in ("chain", "ipfs", "redis", "relayer"):
        assert public.secret(name).hex() not in "".join(arguments + logs)
    assert all(key.stat().st_mode & 0o077 == 0 for key in (public.home / "keys").iterdir())


def test_services_that_were_up_are_left_as_they_were(cli, public):
    before = pids(public.home)

    with control.running(public.home):
        assert cli("up", "--home", public.home).status == 0
    refused = cli("up", "--home", public.home, "--loopback")

    assert refused.status == 2
    assert "fedsense down" in refused.stderr
    assert pids(public.home) == before


@pytest.mark.skipif(CHAIN_PROGRAM == "anvil", reason="anvil loses its state when killed")
def test_killed_services_come_back_with_the_chain_intact(public):
    before = pids(public.home)
    block = chain.call(public.chain_url, "eth_getBlockByNumber", "latest", False)
    contract = Platform(public.local_url).domain.contract
    code = chain.call(public.chain_url, "eth_getCode", contract, "latest")

    for pid in before.values():
        os.kill(pid, signal.SIGKILL)

    assert eventually(lambda: len(set(pids(public.home).values()) - set(before.values())) == 5, 90)
    again = chain.call(public.chain_url, "eth_getBlockByNumber", block["number"], False)
    assert again["hash"] == block["hash"]
    assert chain.call(public.chain_url, "eth_getCode", contract, "latest") == code != "0x"


def test_home_recovers_from_a_killed_supervisor_and_a_taken_port(public, monkeypatch):
    monkeypatch.setenv("FEDSENSE_TLS_HOST", PUBLIC_HOST)
    os.kill(RunFolder(public.home).supervisor(), signal.SIGKILL)
    assert eventually(lambda: not processes_of(public.home), 30)

    with socket.create_server(("127.0.0.1", public.redis_port)):
        second = control.up(public.home)

    assert set(pids(public.home)) == NAMES
    assert (second.url, second.web_port) == (public.url, public.web_port)
    assert second.redis_port != public.redis_port


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_up_leaves_nothing_behind(home, number):
    with subprocess.Popen([FEDSENSE, "up", "--home", home], stderr=subprocess.PIPE) as up:
        assert eventually(lambda: RunFolder(home).processes(), 120)
        up.send_signal(number)
        complaint = up.communicate()[1]

    if number == signal.SIGKILL:
        eventually(lambda: not processes_of(home), 30)
    else:
        assert up.returncode == 128 + number
        assert b"Traceback" not in complaint
    assert processes_of(home) == []


def test_second_home_uses_services_named_by_url_and_stops_with_its_last_user(
    public, home, chain_url, ipfs, redis_url
):
    Settings.remember(
        home, chain_url=chain_url, ipfs_url=ipfs.url, ipfs_token=ipfs.token, redis_url=redis_url
    )

    with control.running(home):
        with control.running(home):
            pass
        started = {name: pid is not None for name, pid in pids(home).items()}
        assert set(pids(public.home)) == NAMES

    assert started == {"chain": False, "ipfs": False, "redis": False, "web": True, "worker": True}
    assert processes_of(home) == []


def test_named_service_that_is_out_of_reach_is_named(cli, home):
    nowhere = f"redis://:hunter2@127.0.0.1:{ports.free_port()}"

    done = cli("up", "--home", home, "--json", env={"FEDSENSE_REDIS_URL": nowhere})

    assert done.status == 3
    assert "FEDSENSE_REDIS_URL" in done.json["error"]
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("option", "key"), [("--port", "web_port"), ("--ipfs-online", "ipfs_swarm_port")]
)
def test_taken_port_is_named_and_not_remembered(cli, home, option, key):
    Settings.remember(home, ipfs_swarm_host="127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        done = cli("up", "--home", home, option, port)

    assert done.status == 2
    assert f"port {port}: Address already in use" in done.stderr
    assert getattr(Settings.load(home), key) != port


def test_stale_records_never_get_another_process_killed(cli, home):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0) as bystander:
        bystander.group = bystander.pid
        RunFolder(home).record_supervisor(bystander.pid)
        RunFolder(home).record_processes({"web": bystander})

        assert cli("down", "--home", home, "--json").json == {"stopped": False}
        report = cli("status", "--home", home, "--json")
        assert bystander.poll() is None

    assert report.status == 3
    assert report.json["services"] == {name: {"pid": None, "ok": False} for name in NAMES}


def test_supervisor_that_the_first_release_started_is_found_and_stopped(home):
    arguments = ["-P", "-m", "fedsense_cli.services.supervisor", home]
    with subprocess.Popen(["sh", "-c", "read _", *arguments], stdin=subprocess.PIPE) as old:
        RunFolder(home).record_supervisor(old.pid)

        assert eventually(lambda: control.is_up(Settings.load(home)), 10)
        assert control.down(home)
        assert old.wait(10) == -signal.SIGTERM
