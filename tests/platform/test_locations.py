"""What a platform lets one member declare."""

import pytest

from fedsense.errors import ForbiddenError
from fedsense.round.declaring import Wishes, declare
from fedsense.rules.selection.cells import cell_at
from fedsense_client import Platform
from fedsense_platform.rounds.turnout import MOST_CELLS
from tests.platform.served import published, served


def test_one_key_cannot_try_cell_after_cell(new_backend):
    backend = new_backend()
    task, (hand, *_) = published(backend, 3, selection={"name": "coverage"})
    about = (hand.signer, backend.domain, task.id, backend.spec(task.id).task_key)

    def join(north):
        wishes = Wishes(cell=north and f"{cell_at(north, 0, 6):x}")
        signed = declare(backend.rulebook(task.id), wishes, *about)
        Platform(url).join(task.id, hand.signer, None, signed)

    with served(backend) as url:
        for north in (None, 1, 1, *range(2, MOST_CELLS + 1)):
            join(north)
        with pytest.raises(ForbiddenError, match="locations from a member"):
            join(50)
        join(MOST_CELLS)
        join(None)
