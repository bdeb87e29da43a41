"""What the app's pages share."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from flask import current_app

from fedsense.errors import NotFoundError
from fedsense.spec.data import ReadOptions
from fedsense_client import Link
from fedsense_participant.enrolment import TaskFolder
from fedsense_participant.jobs.manager import JobManager
from fedsense_participant.offer import Offer
from fedsense_participant.participant import Invitation, Participant
from fedsense_participant.web.background import Background


@dataclass
class Setup:
    """Someone's way from a link to training, or to other data for a task they have joined."""

    link: Link
    invitation: Invitation | None = None
    folder: TaskFolder | None = None
    agreed: bool = False
    data: Path | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    # Of the data, as it was last shown.
    stamp: object = None
    id: str = field(default_factory=lambda: secrets.token_hex(4))

    @property
    def offer(self) -> Offer:
        source = self.invitation or self.folder
        if source is None:
            raise NotFoundError("no task has been chosen yet")
        return source.offer


@dataclass
class Context:
    participant: Participant
    jobs: JobManager
    background: Background = field(default_factory=Background)
    setups: dict[str, Setup] = field(default_factory=dict)

    def begin(self, setup: Setup) -> Setup:
        return self.setups.setdefault(setup.id, setup)

    def setup(self, setup_id: str) -> Setup:
        if setup_id not in self.setups:
            raise NotFoundError("this page has done its job: start again from your tasks")
        return self.setups[setup_id]


def context() -> Context:
    return cast(Context, current_app.extensions["fedsense"])
