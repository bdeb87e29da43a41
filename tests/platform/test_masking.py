"""Secure aggregation on the real stores, with the agents' own uploaders and a worker's steps."""

from functools import partial

import numpy as np
import pytest
from sqlalchemy import text, update

from fedsense.api import TaskStatus
from fedsense.errors import BadInputError, NoUpdateError
from fedsense.privacy.groups import (
    MaskAssignment,
    UnmaskRequest,
    draw_groups,
    mask_group,
    sign_mask_key,
)
from fedsense.privacy.masked_updates import GroupSum, in_units
from fedsense.round.group_reports import Unmasking
from fedsense.rules.verdicts import Reason
from fedsense.wire.signatures import Signer
from fedsense_auditor import audit
from fedsense_auditor.keys import KeyFile
from fedsense_auditor.sums import read_sum
from fedsense_chain.disputes import challenge_sum
from fedsense_chain.errors import RevertError
from fedsense_client import Platform
from fedsense_participant.uploaders.masked import MaskedUploader
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Member, Phase, Round
from fedsense_platform.rounds import mask_groups
from fedsense_platform.rounds.heartbeat import Heartbeat
from fedsense_platform.rounds.lifecycle import advance, take_step
from fedsense_platform.rounds.phases import unmasking
from fedsense_platform.tasks import auditors
from tests.platform.by_hand import (
    full_audit,
    joined_task,
    killed_before_commit,
    model_of,
    phase_of,
    send_updates,
)
from tests.platform.served import offer_of, published, served


@pytest.fixture(scope="module")
def backend(new_backend):
    return new_backend()


@pytest.fixture(scope="module")
def url(backend):
    with served(backend) as address:
        yield address


class Crowd:
    """One round of a masked task, which is open. Each step is taken for those who are named."""

    def __init__(self, backend, url, count):
        self.backend, privacy = backend, {"secure_aggregation": True}
        self.task, hands = published(backend, count, rounds=1, privacy=privacy)
        self.hands = {hand.address: hand for hand in hands}
        offer = offer_of(backend, self.task)
        self.uploaders, self.sessions, self.sent = {}, {}, {}
        for who, hand in self.hands.items():
            self.uploaders[who] = MaskedUploader(
                Platform(url), offer, hand.signer, lambda ask: ask()
            )
            self.sessions[who] = self.uploaders[who].platform.join(self.task.id, hand.signer)
            self.uploaders[who].register(self.sessions[who])
            backend.signals.mark_online(self.task.id, who)
        advance(backend, self.task.id)
        self.groups = draw_groups(1, list(self.hands), 5)

    def upload(self, people):
        for who in people:
            uploader, session = self.uploaders[who], self.sessions[who]
            base = uploader.begin_round(session, 1, self.task.model)
            self.sent[who] = self.hands[who].learner.update(base, 1)
            uploader.upload(session, 1, base, self.sent[who], rows=200)

    def answer(self, people):
        for who in people:
            self.uploaders[who].finish_round(self.sessions[who], 1)

    def run_out_of_time(self):
        late = update(Round).filter_by(task_id=self.task.id).values(deadline_at=0)
        with self.backend.db.writing() as session:
            session.execute(late)
        advance(self.backend, self.task.id)

    def play(self):
        self.upload(self.hands)
        advance(self.backend, self.task.id)
        self.answer(self.hands)
        advance(self.backend, self.task.id)

    @property
    def report(self):
        return self.backend.latest_report(self.backend.task(self.task.id))


def test_each_group_is_its_survivors_plain_sum_whenever_members_drop_out(backend, url):
    crowd = Crowd(backend, url, 20)
    early, late, few, silent = crowd.groups
    crowd.upload([*early[2:], *late, *few[:2], *silent[1:]])
    crowd.run_out_of_time()
    crowd.answer([*early[2:], *late[:3], *few[:2], *silent[3:]])
    crowd.run_out_of_time()

    report, key = crowd.report, backend.task_key(crowd.task)
    opened = backend.methods(crowd.task.id).uploads.open(report.uploads, backend.objects.read, key)
    sums = {each.name: each.halves for each in opened if isinstance(each, GroupSum)}
    assert sums.keys() == {early[2], late[0]}
    for survivors in (early[2:], late):
        plain = sum(in_units(crowd.sent[who]) for who in survivors)
        assert np.array_equal(sum(map(in_units, sums[survivors[0]])), plain)

    accounts = backend.ledger.accounts(crowd.task.operator_address, list(crowd.hands))
    assert {who for who, held in accounts.items() if held.earned} == {*early[2:], *late}
    void = {it.receipt.submission.author: it.verdict.reason for it in report.lines() if not it.pay}
    assert void == dict.fromkeys([*few[:2], *silent[1:]], Reason.GROUP_TOO_SMALL)
    assert not any(held.evidence.bad for held in accounts.values())
    assert full_audit(backend, crowd.task).ok


def test_crashes_while_unmasking_cost_nothing(backend, url):
    crowd = Crowd(backend, url, 5)
    before = model_of(backend, crowd.task)
    crowd.upload(crowd.hands)
    with killed_before_commit(backend, 1):
        advance(backend, crowd.task.id)
    advance(backend, crowd.task.id)
    first, *rest = crowd.hands
    crowd.answer([first])

    # A web server that comes back gives the groups their time again, and a new worker goes on.
    with backend.db.reading() as session:
        deadline = session.get_one(Round, (crowd.task.id, 1)).deadline_at
    Heartbeat(backend).beat()
    with backend.db.reading() as session:
        assert session.get_one(Round, (crowd.task.id, 1)).deadline_at > deadline
    crowd.answer(rest)
    with killed_before_commit(backend, 1):
        advance(backend, crowd.task.id)
    advance(Backend(backend.settings), crowd.task.id)

    mean = sum(map(in_units, crowd.sent.values())) / 5
    change = model_of(backend, crowd.task).sections["weights"] - before.sections["weights"]
    assert np.abs(change - mean).max() < 2
    assert backend.task(crowd.task.id).status == TaskStatus.FINISHED
    assert full_audit(backend, crowd.task).ok


def test_a_masked_round_goes_through_its_phases(backend, url):
    crowd, seen = Crowd(backend, url, 5), []
    step = partial(take_step, backend, crowd.task.id)
    upload, answer = partial(crowd.upload, crowd.hands), partial(crowd.answer, crowd.hands)
    for act in (step, upload, step, answer, step, step):
        act()
        seen.append(phase_of(backend, crowd.task, 1))

    assert seen == ["open", "unmasking", "unmasking", "closed", "reported", "settled"]


@pytest.mark.parametrize("answers", [None, 1, 5], ids=["not-asked", "asked", "answered"])
def test_a_database_that_stored_unmasking_as_closed_goes_on(backend, url, answers):
    crowd = Crowd(backend, url, 5)
    crowd.upload(crowd.hands)
    if answers:
        advance(backend, crowd.task.id)
        crowd.answer(list(crowd.hands)[:answers])
    plain, hands = joined_task(backend)
    send_updates(backend, plain, hands)
    with backend.db.writing() as session:
        session.execute(text("UPDATE rounds SET phase = 'closed' WHERE phase = 'unmasking'"))
        session.execute(text("UPDATE alembic_version SET version_num = '0002'"))

    upgraded = Backend(backend.settings)
    assert phase_of(upgraded, plain, 1) == Phase.CLOSED
    assert phase_of(upgraded, crowd.task, 1) == (Phase.CLOSED if answers == 5 else Phase.UNMASKING)
    advance(upgraded, crowd.task.id)
    crowd.answer(list(crowd.hands)[answers or 0 :])
    advance(upgraded, crowd.task.id)
    assert [each.reason for each in crowd.report.outcome.decision.verdicts] == [Reason.ACCEPTED]


def test_no_challenge_can_put_the_bond_at_stake(backend, url):
    crowd, auditor = Crowd(backend, url, 5), KeyFile.for_new_auditor()
    auditors.grant(backend, crowd.task.id, str(auditor.auditor), deposit=True)
    crowd.play()
    with pytest.raises(RevertError, match="its rule is not a sum"):
        challenge_sum(backend.relayer(), auditor.signer, task=crowd.task.id, round=1, chunk=0)
    with pytest.raises(BadInputError, match="no sum that the contract can redo"):
        read_sum(backend.ledger, backend.ipfs, crowd.task.id, 1, backend.task_key(crowd.task))


def test_agents_refuse_a_coordinator_that_lies(backend, url, monkeypatch):
    crowd = Crowd(backend, url, 10)
    (victim, *own), others = crowd.groups
    keys = {who: uploader._key for who, uploader in crowd.uploaders.items()}
    forged = keys[own[0]].model_copy(update={"key": keys[others[0]].key})
    lies = {
        "another group than the draw": sorted([victim, *others[1:]]),
        "its owner did not sign": [victim, *own],
    }
    for refusal, group in lies.items():
        named = MaskAssignment(
            selected=tuple(keys), keys=tuple((keys | {own[0]: forged})[who] for who in group)
        )
        with monkeypatch.context() as patch:
            patch.setattr(mask_groups, "assignment_of", lambda *_, named=named: named)
            with pytest.raises(NoUpdateError, match=refusal):
                crowd.upload([victim])

    crowd.upload(crowd.hands)
    advance(backend, crowd.task.id)
    pair = UnmaskRequest(survivors=(victim, own[0]), parts=("00", "00"))
    monkeypatch.setattr(unmasking, "request_for", lambda *_: pair)
    with pytest.raises(NoUpdateError, match="never does so for fewer than 3"):
        crowd.answer([victim])


def test_the_platform_refuses_what_would_spoil_its_report(backend, url):
    crowd = Crowd(backend, url, 5)
    who, hand = next(iter(crowd.hands.items()))
    session, task = crowd.sessions[who], crowd.task.id
    for signer, key in ((Signer.generate(), "11" * 32), (hand.signer, "00" * 32)):
        unusable = sign_mask_key(signer, backend.domain, task, key)
        with pytest.raises(BadInputError, match="key"):
            session.send("PUT", "/mask-key", json=unusable.model_dump())
    taken = crowd.uploaders[list(crowd.hands)[1]]._key.key
    copied = sign_mask_key(hand.signer, backend.domain, task, taken)
    with pytest.raises(BadInputError, match="another participant's"):
        session.send("PUT", "/mask-key", json=copied.model_dump())
    crowd.uploaders[who].register(session)
    junk = bytes(backend.methods(task).uploads.upload_bytes)
    with pytest.raises(BadInputError, match="not masked with the group"):
        session.submit(*hand.prepare(model_of(backend, crowd.task), 1, junk))

    crowd.upload(crowd.hands)
    advance(backend, task)
    unsigned = Unmasking(address=who, heard="0" * 64, answer="00", signature="0" * 130)
    with pytest.raises(BadInputError, match="not a signed answer"):
        session.send("POST", "/rounds/1/unmasking", json=unsigned.model_dump())


def test_an_unreadable_upload_is_blamed_alone_and_its_group_goes_on(backend, url):
    crowd = Crowd(backend, url, 5)
    spoiler, *honest = crowd.hands
    uploader, session = crowd.uploaders[spoiler], crowd.sessions[spoiler]
    base = uploader.begin_round(session, 1, crowd.task.model)
    junk = bytes(backend.methods(crowd.task.id).uploads.upload_bytes)
    root = mask_group(uploader._group, crowd.task.id, 1).digest.hex()
    session.submit(uploader.sign(1, base, junk, root, 1), junk)
    crowd.upload(honest)
    advance(backend, crowd.task.id)
    crowd.answer(honest)
    advance(backend, crowd.task.id)

    judged = {len(it.members): it.reason for it in crowd.report.outcome.decision.verdicts}
    assert judged == {1: Reason.UNREADABLE, 4: Reason.ACCEPTED}
    assert full_audit(backend, crowd.task).ok


def test_the_audit_catches_a_false_sum(backend, url, monkeypatch):
    crowd, terms = Crowd(backend, url, 5), GroupSum.terms
    with monkeypatch.context() as patch:
        patch.setattr(GroupSum, "terms", lambda self, weights: terms(self, weights)[:1])
        crowd.play()
    assert {each.check for each in full_audit(backend, crowd.task).findings} == {"aggregate"}


def test_anyone_can_see_that_groups_were_not_drawn_fairly(backend, url, monkeypatch):
    def by_address(number, selected, size):
        return [sorted(selected)[:5], sorted(selected)[5:]]

    with monkeypatch.context() as patch:
        patch.setattr("fedsense_participant.uploaders.masked.draw_groups", by_address)
        patch.setattr(mask_groups, "draw_groups", by_address)
        crowd = Crowd(backend, url, 10)
        crowd.play()
    (finding,) = audit(backend.ledger, backend.ipfs, crowd.task.id).findings
    assert "not those that the draw gives" in finding.message


def test_a_round_that_is_played_again_is_never_masked_with_the_same_key(backend, url):
    crowd = Crowd(backend, url, 5)
    who = next(iter(crowd.hands))
    crowd.upload([who])

    def key_on_the_platform():
        with backend.db.reading() as session:
            return session.get_one(Member, (crowd.task.id, who)).mask_key

    first = key_on_the_platform()
    with pytest.raises(NoUpdateError, match="before the platform had this agent's key"):
        crowd.upload([who])
    assert key_on_the_platform() != first
