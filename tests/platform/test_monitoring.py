"""Health endpoints, metrics and logs."""

import json
import secrets

import requests
from prometheus_client.parser import text_string_to_metric_families

from fedsense_ops.operators import acting_as
from fedsense_ops.services import log_rotation, ports
from fedsense_ops.services.process import eventually
from fedsense_platform.web.app import create_app
from tests.platform.participants import task_with_participants


def scrape(platform):
    token = (platform.home / "keys/metrics-token").read_text()
    answer = requests.get(f"{platform.url}/metrics", headers={"Authorization": f"Bearer {token}"})
    families = text_string_to_metric_families(answer.text)
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def records(platform, service):
    lines = (platform.home / f"logs/{service}.log").read_text().splitlines()
    # Celery prints its warning about root by itself.
    return [json.loads(line) for line in lines if service != "worker" or line.startswith("{")]


def test_a_round_shows_in_the_metrics_and_the_log(platform):
    before = scrape(platform)
    with acting_as(platform.settings, secrets.token_hex(4)) as operator:
        task, participants = task_with_participants(operator, 3, rounds=1, name="Private name")
        for participant in participants:
            participant.send_update(1)
        operator.watch(task, 0)
    after = scrape(platform)

    accepted, finished = ("fedsense_updates_total", "accepted"), ("fedsense_tasks", "finished")
    assert after[accepted] - before[accepted] == 3
    assert after[finished] - before[finished] == 1
    assert after["fedsense_up", "payments"] == 1
    assert not any(word in str(after) for word in ("Private", "0x", "bafk"))
    wanted = {"message": "round settled", "task": task, "accepted": 3, "level": "INFO"}.items()
    assert eventually(lambda: any(wanted <= r.items() for r in records(platform, "worker")), 5)
    for service in ("web", "supervisor"):
        assert {each["service"] for each in records(platform, service)} == {service}


def test_metrics_need_their_token_and_take_no_label_from_a_request(platform):
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "é"}):
        assert requests.get(f"{platform.url}/metrics", headers=headers).status_code == 401
    requests.request("BREW", f"{platform.url}/teapot")
    requests.get(f"{platform.url}/ipfs/teapot")
    labels = str(scrape(platform))
    assert "/ipfs/<cid>" in labels
    assert not any(word in labels for word in ("teapot", "BREW"))


def test_a_platform_without_a_store_is_alive_but_not_ready(platform):
    assert requests.get(f"{platform.url}/readyz").json()["ready"]
    elsewhere = {"ipfs_url": f"http://127.0.0.1:{ports.free_port()}"}
    client = create_app(platform.settings.model_copy(update=elsewhere)).test_client()

    answer = client.get("/readyz")
    assert (client.get("/healthz").status_code, answer.status_code) == (200, 503)
    assert [name for name, ok in answer.json["checks"].items() if not ok] == ["ipfs"]


def test_a_fault_is_logged_without_the_path_of_its_request(platform, caplog):
    app = create_app(platform.settings)
    app.add_url_rule("/link/<token>", "link", lambda token: 1 / 0)
    token = secrets.token_hex(8)

    assert app.test_client().get(f"/link/{token}").status_code == 500
    assert "ZeroDivisionError" in caplog.text
    assert token not in caplog.text


def test_a_log_is_rotated_under_the_program_that_writes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(log_rotation, "LARGEST_BYTES", 3)
    with (tmp_path / "web.log").open("ab", buffering=0) as log:
        for text in (b"first", b"second", b"third", b"fourth", b"new"):
            log.write(text)
            log_rotation.rotate_logs(tmp_path)
    kept = [each.read_text() for each in sorted(tmp_path.iterdir())]
    assert kept == ["new", "fourth", "third", "second"]
