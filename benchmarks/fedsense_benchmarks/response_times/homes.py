"""The homes that are timed. Each has a platform, a participant and a file of readings."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import time
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sqlalchemy import insert, update

from fedsense.api import TaskStatus
from fedsense.errors import BadInputError
from fedsense.rules.selection.cells import cell_at
from fedsense.rules.verdicts import Reason
from fedsense.spec.task_file import read_task_file
from fedsense.task.declarations import Bid, declare
from fedsense.wire.cid import cid_of
from fedsense.wire.signatures import Signer
from fedsense_auditor.keys import KeyFile
from fedsense_cli.output import note, progress
from fedsense_client import Link, Platform
from fedsense_lab.demo import write_demo
from fedsense_lab.demo.participant import create_participant
from fedsense_lab.fleet import Fleet, assemble_fleet
from fedsense_lab.runner import run_fleet
from fedsense_ops.operators import acting_as
from fedsense_ops.services.control import running
from fedsense_participant.enrolment import Intent
from fedsense_platform.backend import Backend
from fedsense_platform.db.accounts import OWNER
from fedsense_platform.db.tables import Assignment, Member, Phase, Round, Task
from fedsense_platform.settings import Settings
from fedsense_platform.tasks.edges import name_edge

# The tasks' numbers. Settling 200,000 updates would take an hour, so the first has its rounds
# written straight into the index. The last three are really run.
TASKS = {"full": 1, "edges": 2, "long": 3, "wide": 4, "coalitions": 5}

_REGION = (56.8, -2.6, 57.7, -1.7)
_RESOLUTION = 7
_REFUSED_SHARE = 0.1
_LIGHT_WORK = ("train.steps=1", 'fleet={attackers=[], partition="random"}')


class Size(NamedTuple):
    participants: int
    rounds: int


@contextmanager
def sample_home(folder: Path, size: Size) -> Iterator[Settings]:
    """Up for the block. One that was filled before is used as it is."""
    with running(folder / f"{size.participants}x{size.rounds}", progress=progress) as settings:
        if not (filled := settings.home / "filled").exists():
            note(
                f"Filling a home of {size.participants:,} participants and {size.rounds:,} rounds."
            )
            with acting_as(settings, OWNER) as operator:
                if operator.tasks():
                    raise BadInputError(f"{settings.home} was only partly filled: delete it")
                _fill(Backend(settings), operator, size)
            filled.touch()
        yield settings


def _fill(backend: Backend, operator: Platform, size: Size) -> None:
    home, rng = backend.settings.home, random.Random(1)
    file = write_demo(home / "demo")

    def fleet(members: int, rounds: int, *changes: str) -> Fleet:
        counts = (f"fleet.size={members}", f"rounds={rounds}")
        task = read_task_file(file, (*_LIGHT_WORK, *counts, *changes))
        return assemble_fleet(task, all_take_part=True)

    covering = f'selection={{name="coverage", resolution={_RESOLUTION}, region={[*_REGION]}}}'
    for method in (covering, 'topology="edge"'):
        operator.pause(operator.publish(fleet(4, size.rounds + 1, method).draft).id)
    _write_history(backend, size, rng)
    for _ in range(min(size.participants // 10, 20)):
        name_edge(backend, TASKS["edges"], str(KeyFile.for_new_auditor().auditor))

    run_fleet(long := fleet(3, size.rounds), operator, lambda done: None)
    run_fleet(fleet(size.participants, 1, 'topology="forks"'), operator, lambda done: None)
    peers = ('topology="coalitions"', 'data.units.temp="kW"')
    run_fleet(fleet(4 + size.participants // 50, 2, *peers), operator, lambda done: None)

    link = Link(backend.settings.local_url, TASKS["long"])
    _write_readings(readings := home / "large.csv", rows=1000 * size.participants)
    create_participant(long, link, home).home.task().change(
        data=readings, ended=None, wish=Intent.PAUSE
    )
    operator.export(TASKS["long"]).save(home / "model", onnx=False)
    KeyFile.for_new_auditor().write(home / "auditor.key")


def _write_readings(path: Path, rows: int) -> None:
    """A row a minute."""
    minutes = np.datetime64("2020-01-01", "ms") + np.arange(rows) * np.timedelta64(1, "m")
    values = np.random.default_rng(1).normal(50, 10, (3, rows))
    columns = dict(zip(("temp", "dewp", "humid"), values, strict=True))
    table = pl.DataFrame({"time_hour": minutes, **columns})
    table.write_csv(path, datetime_format="%F %R", float_precision=2)


def _write_history(backend: Backend, size: Size, rng: random.Random) -> None:
    """Everyone is selected for every round."""
    task = TASKS["full"]
    members = [_member(backend, task, rng) for _ in range(size.participants)]
    with backend.db.writing() as session:
        session.execute(insert(Member), members)
        for number in range(1, size.rounds + 1):
            session.add(_round(task, number, size.participants, rng))
            assignments = [
                {
                    "task_id": task,
                    "round": number,
                    "address": member["address"],
                    "reputation": rng.randrange(10**6),
                    "receipt": rng.randbytes(700),
                    "update": cid_of(rng.randbytes(8)),
                    "reason": Reason.HARMFUL if rng.random() < _REFUSED_SHARE else Reason.ACCEPTED,
                    "pay": rng.randrange(10**6),
                }
                for member in members
            ]
            session.execute(insert(Assignment), assignments)
        done = {"settled": size.rounds, "completed": size.rounds, "status": TaskStatus.PAUSED}
        session.execute(update(Task).filter_by(id=task).values(due_at=None, **done))


def _member(backend: Backend, task: int, rng: random.Random) -> dict[str, Any]:
    signer, (south, west, north, east) = Signer(rng.randbytes(32)), _REGION
    cell = cell_at(rng.uniform(south, north), rng.uniform(west, east), _RESOLUTION)
    methods, key = backend.methods(task), backend.spec(task).task_key
    said = declare(methods, Bid(cell=f"{cell:x}"), signer, backend.domain, task, key)
    assert said is not None
    return {"task_id": task, "address": signer.address, "declaration": said.to_bytes()}


def _round(task: int, number: int, people: int, rng: random.Random) -> Round:
    return Round(
        task_id=task,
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
