"""What a platform lets one member declare."""

import pytest
import time_machine

from fedsense.errors import BadInputError, ForbiddenError
from fedsense.rules.selection.cells import cell_at
from fedsense.task.declarations import Bid, declare
from fedsense_client import Platform
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.rewards.bid import read_bid, set_bid
from fedsense_platform.tasks.declarations import MOST_CELLS, declarations_of
from tests.platform.served import published, served


def test_one_key_cannot_try_cell_after_cell(new_backend):
    backend = new_backend()
    task, (participant, *_) = published(backend, 3, selection={"name": "coverage"})
    about = (participant.signer, backend.domain, task.id, backend.spec(task.id).task_key)

    def join(north):
        bid = Bid(cell=north and f"{cell_at(north, 0, 6):x}")
        signed = declare(backend.methods(task.id), bid, *about)
        Platform(url).join(task.id, participant.signer, None, signed)

    with served(backend) as url:
        for north in (None, 1, 1, *range(2, MOST_CELLS + 1)):
            join(north)
        with pytest.raises(ForbiddenError, match="locations from a member"):
            join(50)
        join(MOST_CELLS)
        join(None)


def test_only_newer_terms_replace_those_held_also_from_a_new_home(new_backend, tmp_path):
    backend = new_backend()
    task, (participant, *_) = published(backend, 3, payout={"name": "fli", "cost_cap": 40})
    methods = backend.methods(task.id)
    about = (participant.signer, backend.domain, task.id, backend.spec(task.id).task_key)

    def declared(home, at, **terms):
        with time_machine.travel(at):
            set_bid(folder := TaskFolder(tmp_path / home), methods, terms)
        return declare(methods, read_bid(folder), *about)

    # The clock of the first home goes back between its two.
    first, second = declared("lost", 2000, cost="5"), declared("lost", 1000, cost="9")
    with served(backend) as url:
        for each in (first, second, second, None):
            Platform(url).join(task.id, participant.signer, None, each)
        assert declarations_of(backend, task.id)[participant.address] == second
        with pytest.raises(BadInputError, match="holds newer terms"):
            Platform(url).join(task.id, participant.signer, None, first)
        Platform(url).join(task.id, participant.signer, None, declared("new", 3000))
    assert declarations_of(backend, task.id)[participant.address].declaration.cost is None
