"""How long pages take for a large task, beside a small one on a platform of its own.

Settling 200,000 updates would take hours, so each task is really published and its rounds are then
written straight into the index. The pages, server, database, Redis and contract calls are real.
"""

import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter, time
from typing import NamedTuple

import requests
from sqlalchemy import insert, update

from fedsense.api import Status
from fedsense.round.drafting import Draft
from fedsense.rules.verdicts import Reason
from fedsense.spec.task_file import read_task_file
from fedsense.wire.cid import cid_of
from fedsense_cli.operators import acting_as
from fedsense_cli.services.control import running
from fedsense_lab.demo import write_demo
from fedsense_lab.fleet import assemble_fleet
from fedsense_platform.backend import Backend
from fedsense_platform.db import accounts, sign_ins
from fedsense_platform.db.tables import Member, Phase, Round, Seat, Task

_PAGES = (
    "/",
    "/dashboard",
    "/dashboard/tasks/1",
    "/dashboard/tasks/1?page=1000&until=10",
    "/dashboard/tasks/1/invitations",
    "/dashboard/tasks/1/budget",
    "/explorer",
    "/explorer/tasks/1",
    "/explorer/tasks/1/rounds",
    "/explorer/tasks/1/rounds/1",
    "/explorer/addresses/{address}",
    "/explorer/objects/{model}",
    "/explorer/search?q={address:.8}",
)
_REFUSED_SHARE = 0.1


class Size(NamedTuple):
    participants: int
    rounds: int


def measure_pages(small: Size, large: Size, repeats: int) -> list[dict[str, str | float]]:
    """Median milliseconds, with the two platforms asked in turn."""
    with tempfile.TemporaryDirectory(prefix="fedsense-pages-") as name:
        folder = Path(name)
        draft = assemble_fleet(read_task_file(write_demo(folder))).draft
        with (
            _platform(folder / "small", draft, small) as fetch_small,
            _platform(folder / "large", draft, large) as fetch_large,
        ):
            results: list[dict[str, str | float]] = []
            for page in _PAGES:
                pairs = [(fetch_small(page), fetch_large(page)) for _ in range(repeats + 1)]
                little, big = (1000 * median(each) for each in zip(*pairs[1:], strict=True))
                results.append(
                    {"page": page, "small_ms": little, "large_ms": big, "ratio": big / little}
                )
            return results


@contextmanager
def _platform(home: Path, draft: Draft, size: Size) -> Iterator[Callable[[str], float]]:
    with running(home) as settings, requests.Session() as browser:
        with acting_as(settings, accounts.OWNER) as operator:
            operator.pause(operator.publish(draft).id)
        backend, rng = Backend(settings), random.Random(1)
        people = [f"0x{rng.randbytes(20).hex()}" for _ in range(size.participants)]
        _fill(backend, people, size.rounds, rng)
        owner = accounts.operator_named(backend.db, accounts.OWNER)
        link = sign_ins.new_link(backend.db, settings.local_url, owner)
        token = browser.get(link).text.split('name="csrf_token" value="')[1].split('"')[0]
        browser.post(link, {"csrf_token": token, "later": ""})

        def fetch(page: str) -> float:
            backend.signals.redis.zadd("fedsense:online:1", dict.fromkeys(people, time()))
            url = settings.local_url + page.format(address=people[0], model=draft.model.cid)
            started = perf_counter()
            answer = browser.get(url, allow_redirects=False)
            assert answer.status_code == 200, f"{page} answered {answer.status_code}"
            return perf_counter() - started

        yield fetch


def _fill(backend: Backend, people: list[str], rounds: int, rng: random.Random) -> None:
    """Everyone is selected for every round."""
    with backend.db.writing() as session:
        session.execute(insert(Member), [{"task_id": 1, "address": who} for who in people])
        for number in range(1, rounds + 1):
            session.add(_round(number, len(people), rng))
            seats = [
                {
                    "task_id": 1,
                    "round": number,
                    "address": who,
                    "reputation": rng.randrange(10**6),
                    "receipt": rng.randbytes(700),
                    "update": cid_of(rng.randbytes(8)),
                    "reason": Reason.HARMFUL if rng.random() < _REFUSED_SHARE else Reason.ACCEPTED,
                    "pay": rng.randrange(10**6),
                }
                for who in people
            ]
            session.execute(insert(Seat), seats)
        done = {"settled": rounds, "completed": rounds, "rounds": rounds + 1}
        session.execute(update(Task).values(status=Status.PAUSED, due_at=None, **done))


def _round(number: int, people: int, rng: random.Random) -> Round:
    return Round(
        task_id=1,
        number=number,
        phase=Phase.SETTLED,
        roster=rng.randbytes(150 * people),
        selected=people,
        awaited=0,
        receipts=people,
        opened_at=time(),
        deadline_at=time(),
        settled_at=time(),
        report=cid_of(rng.randbytes(8)),
        model=cid_of(rng.randbytes(8)),
        score=rng.random(),
        transactions=[f"0x{rng.randbytes(32).hex()}" for _ in range(people // 128 + 1)],
    )
