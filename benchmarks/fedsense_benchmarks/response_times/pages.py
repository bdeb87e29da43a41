"""The pages of the platform and of the participant's app, and the API's public reads."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import sleep, time

import requests
from sqlalchemy import select

from fedsense.errors import FedsenseError
from fedsense_benchmarks.harness import FEDSENSE
from fedsense_benchmarks.response_times.homes import TASKS
from fedsense_client import Platform
from fedsense_participant.home import Home
from fedsense_platform.backend import Backend
from fedsense_platform.db import accounts, sign_ins
from fedsense_platform.db.tables import Member
from fedsense_platform.settings import Settings

_UNDER = {
    "": "/ /join/{full} /ipfs/{report} /healthz /readyz /metrics",
    "/dashboard": " /account /new /new/weather /drafts/{draft} /tasks/{edges}/edges",
    "/dashboard/tasks/{full}": (
        " ?page=1000&until=10 /invitations /members /budget /coverage "
        "/rounds.csv /verdicts.csv /task.toml"
    ),
    "/dashboard/tasks/{long}": "/auditors /rounds/1/model.safetensors /rounds/1/model.onnx",
    "/explorer": (
        " /contracts /tasks/{full} /tasks/{wide} /tasks/{coalitions} /tasks/{full}/rounds "
        "/tasks/{full}/rounds/1 /tasks/{long}/audit /addresses/{address} /objects/{report} "
        "/transactions/{transaction} /search?q={address:.8}"
    ),
    "/api/v1": (
        "/platform /contracts /openapi.json /tasks /tasks/{full} /tasks/{full}/rounds "
        "/tasks/{full}/participants/{address}"
    ),
    # The last loads torch behind its page, which would slow any that came after.
    "{app}": (
        "/ /tasks/{joined}/terms /earnings /key /limits /privacy /sensors "
        "{offer} {offer}/files {offer}/review /tasks/{joined}"
    ),
}
# A space at the start stands for the page at the prefix itself.
PAGES = [prefix + rest for prefix, listed in _UNDER.items() for rest in listed.split(" ")]


@contextmanager
def browsing(settings: Settings) -> Iterator[Callable[[str], object]]:
    backend, url = Backend(settings), settings.local_url
    with backend.db.reading() as session:
        people = session.scalars(select(Member.address).filter_by(task_id=TASKS["full"])).all()
    # For as long as the timing may take.
    backend.signals.redis.zadd(
        f"fedsense:online:{TASKS['full']}", dict.fromkeys(people, 2 * time())
    )
    with requests.Session() as browser, _app(settings) as landing:
        browser.headers["Authorization"] = f"Bearer {settings.metrics_token()}"
        owner = accounts.operator_named(backend.db, accounts.OWNER)
        _submit(browser, sign_ins.new_link(backend.db, url, owner))
        draft = _submit(browser, f"{url}/dashboard/new/weather", file=settings.home / "large.csv")
        verified = _submit(browser, audit := f"{url}/explorer/tasks/{TASKS['long']}/audit")
        while "data-live" in verified.text:
            sleep(0.2)
            verified = browser.get(audit)
        app, _, setup = (offer := browser.get(landing).url).rpartition("/join/")
        _submit(browser, offer, "/agree")
        widest = Platform(url).rounds(TASKS["wide"])[0]
        names = TASKS | {
            "address": people[0],
            "report": widest.report,
            "transaction": widest.transactions[0],
            "draft": draft.url.rpartition("/")[2],
            "app": app,
            "offer": f"/join/{setup}",
            "joined": Home(settings.home).task().name,
        }

        def fetch(page: str) -> None:
            address = ("" if page.startswith("{app}") else url) + page.format(**names)
            if (status := browser.get(address, allow_redirects=False).status_code) != 200:
                raise FedsenseError(f"{page} answered {status}")

        yield fetch


@contextmanager
def _app(settings: Settings) -> Iterator[str]:
    """The participant's app, and the address at which it offers a task."""
    link, home = f"{settings.local_url}/join/{TASKS['full']}", settings.home
    command = [*FEDSENSE, "join", link, f"--data={home}/large.csv", f"--home={home}"]
    with subprocess.Popen([*command, "--no-browser", "--json"], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


def _submit(
    browser: requests.Session, page: str, action: str = "", file: Path | None = None
) -> requests.Response:
    token = browser.get(page).text.split('name="csrf_token" value="')[1].split('"')[0]
    files = {"file": (file.name, file.read_bytes())} if file else None
    return browser.post(page + action, {"csrf_token": token, "later": ""}, files=files)
