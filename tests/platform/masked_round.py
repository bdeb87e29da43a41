"""A round with secure aggregation, whose every step a test takes itself."""

from sqlalchemy import update

from fedsense.privacy.groups import (
    draw_groups,
)
from fedsense_client import Platform
from fedsense_participant.uploaders.masked import MaskedUploader
from fedsense_platform.db.tables import Round
from fedsense_platform.rounds.lifecycle import advance
from tests.platform.served import offer_of, published


class MaskedRound:
    """One round of a masked task, which is open. Each step is taken for those who are named."""

    def __init__(self, backend, url, count):
        self.backend, privacy = backend, {"secure_aggregation": True}
        self.task, participants = published(backend, count, rounds=1, privacy=privacy)
        self.participants = {participant.address: participant for participant in participants}
        offer = offer_of(backend, self.task)
        self.uploaders, self.sessions, self.sent = {}, {}, {}
        for who, participant in self.participants.items():
            self.uploaders[who] = MaskedUploader(
                Platform(url), offer, participant.signer, lambda ask: ask()
            )
            self.sessions[who] = self.uploaders[who].platform.join(self.task.id, participant.signer)
            self.uploaders[who].register(self.sessions[who])
            backend.signals.mark_online(self.task.id, who)
        advance(backend, self.task.id)
        self.groups = draw_groups(1, list(self.participants), 5)

    def upload(self, people):
        for who in people:
            uploader, session = self.uploaders[who], self.sessions[who]
            base = uploader.begin_round(session, 1, self.task.model)
            self.sent[who] = self.participants[who].learner.update(base, 1)
            uploader.upload(session, 1, base, self.sent[who], rows=200)

    def answer(self, people):
        for who in people:
            self.uploaders[who].finish_round(self.sessions[who], 1)

    def run_out_of_time(self):
        late = update(Round).filter_by(task_id=self.task.id).values(deadline_at=0)
        with self.backend.db.writing() as session:
            session.execute(late)
        advance(self.backend, self.task.id)

    def complete_round(self):
        self.upload(self.participants)
        advance(self.backend, self.task.id)
        self.answer(self.participants)
        advance(self.backend, self.task.id)

    @property
    def report(self):
        return self.backend.latest_report(self.backend.task(self.task.id))
