"""Pages, routes and commands while one of a running platform's processes is suspended or killed."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import requests

from fedsense.errors import UnreachableError
from fedsense_auditor.keys import KeyFile
from fedsense_client import Platform
from fedsense_lab.demo import write_demo
from fedsense_ops.services import control
from fedsense_ops.services.process import eventually
from fedsense_ops.services.run_folder import RunFolder
from fedsense_participant.offer import read_offer
from fedsense_platform.db.tables import ObjectCopy
from fedsense_platform.web.app import create_app
from tests.chain.conftest import closed_port
from tests.conftest import FEDSENSE
from tests.platform.participants import draft
from tests.platform.visitors import Account, text_of

__all__ = ["closed_port"]

# Between the 10 s that a request may wait for a store, and the 30 s or more that a worker does.
NO_ANSWER_SECONDS = 28


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with control.running(tmp_path_factory.mktemp("silent")) as settings:
        yield settings


def send(settings, service, number):
    os.killpg(RunFolder(settings.home).processes()[service]["group"], number)


@contextmanager
def suspended(settings, *services):
    try:
        for service in services:
            send(settings, service, signal.SIGSTOP)
        yield
    finally:
        for service in services:
            send(settings, service, signal.SIGCONT)


def test_a_run_sits_out_a_web_server_that_is_killed(settings, tmp_path):
    reader = Platform(settings.url)
    before = len(reader.tasks())
    changes = ["--set=rounds=6", "--set=train.steps=5", "--set=fleet.processes=1"]
    command = [FEDSENSE, "run", write_demo(tmp_path), "--home", settings.home, "--json", *changes]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        assert eventually(lambda: len(reader.tasks()) > before and reader.tasks()[0].settled, 120)
        send(settings, "web", signal.SIGKILL)
        result, told = run.communicate(timeout=180)
    assert (run.returncode, b"Waiting for the platform" in told) == (0, True), told
    assert (json.loads(result)["audit"], len(reader.tasks())) == ("pass", before + 1)


def test_every_request_gets_a_notice_while_the_stores_are_suspended(settings):
    account = Account(SimpleNamespace(url=settings.url, settings=settings))
    task, visitor = account.api.publish(draft(rounds=3, open=True)), account.visitor()
    visitor.get(f"/dashboard/tasks/{task.id}")
    account.api.grant(task.id, str(KeyFile.for_new_auditor().auditor))
    unread = account.api.spec(task.spec).initial_model
    with account.db.writing() as session:  # As it does a minute after IPFS has an object.
        session.execute(ObjectCopy.__table__.delete())

    def page(path):
        url, how = settings.url + path, {"cookies": visitor.cookies, "timeout": NO_ANSWER_SECONDS}
        return text_of(requests.get(url, **how))

    def refusal(request, *arguments):
        with pytest.raises(UnreachableError) as raised:
            request(*arguments)
        return str(raised.value)

    def logs():
        call = {"id": 1, "method": "eth_getLogs", "params": [{}]}
        return requests.post(settings.rpc_url, json=call, timeout=NO_ANSWER_SECONDS).text

    of_the_task = [f"/dashboard/tasks/{task.id}{tab}" for tab in ("", "/budget", "/auditors")]
    elsewhere = [f"addresses/{task.operator}", f"transactions/0x{'1' * 64}"]
    pages = of_the_task + [f"/explorer/{each}" for each in (f"tasks/{task.id}", *elsewhere)]
    operator = Platform(settings.url, account.api.http.token)
    another = draft(rounds=2)
    with ThreadPoolExecutor(40) as pool, suspended(settings, "chain", "ipfs", "redis"):
        of_the_chain = [pool.submit(page, path) for path in pages]
        of_the_chain += [pool.submit(logs) for _ in range(16)]
        of_the_chain += [pool.submit(page, "/explorer/contracts") for _ in range(8)]
        of_the_chain += [
            pool.submit(refusal, read_offer, Platform(settings.url), task.id),
            pool.submit(refusal, operator.publish, another),
            pool.submit(refusal, account.api.top_up, task.id, 1),
        ]
        of_ipfs = pool.submit(page, f"/ipfs/{unread}")
        assert not wait([*of_the_chain, of_ipfs], NO_ANSWER_SECONDS).not_done
    for at, answer in enumerate(of_the_chain):
        assert re.search("out of reach|does not answer|HTTP 503|its queue", answer.result()), at
    assert "Budget left \N{EN DASH}" in of_the_chain[3].result()
    assert "IPFS node does not answer" in of_ipfs.result()
    assert (operator.task(task.id).rounds, operator.tasks()[0].id) == (3, task.id)


def test_verify_could_not_check_without_ipfs(settings, closed_port, monkeypatch):
    task = Account(SimpleNamespace(url=settings.url, settings=settings)).api.publish(draft()).id
    app = create_app(settings)
    monkeypatch.setenv("FEDSENSE_IPFS_URL", f"http://127.0.0.1:{closed_port}")
    (audits := app.extensions["audits"]).ask(app.extensions["backend"].task(task))
    assert eventually(lambda: audits.latest(task).ended_at, 60)
    page = text_of(app.test_client().get(f"/explorer/tasks/{task}/audit"))
    assert ("Could not check: IPFS at" in page, "Failed" in page) == (True, False)
