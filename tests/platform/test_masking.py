"""Secure aggregation on the real stores, with the agents' own uploaders and a worker's steps."""

from functools import partial

import numpy as np
import pytest

from fedsense.api import TaskStatus
from fedsense.errors import BadInputError, NoUpdateError
from fedsense.privacy.groups import (
    MaskAssignment,
    UnmaskRequest,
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
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Member, Round
from fedsense_platform.rounds import mask_groups
from fedsense_platform.rounds.heartbeat import Heartbeat
from fedsense_platform.rounds.lifecycle import advance, take_step
from fedsense_platform.rounds.phases import unmasking
from fedsense_platform.rounds.removals import remove_member
from fedsense_platform.tasks import auditors
from tests.platform.masked_round import MaskedRound
from tests.platform.steps import (
    full_audit,
    killed_before_commit,
    model_of,
    phase_of,
)


def test_each_group_is_its_survivors_plain_sum_whenever_members_drop_out(backend, url):
    masked = MaskedRound(backend, url, 20)
    early, late, few, silent = masked.groups
    masked.upload([*early[2:], *late, *few[:2], *silent[1:]])
    masked.run_out_of_time()
    masked.answer([*early[2:], *late[:3], *few[:2], *silent[3:]])
    masked.run_out_of_time()

    report, key = masked.report, backend.task_key(masked.task)
    opened = backend.methods(masked.task.id).uploads.open(report.uploads, backend.objects.read, key)
    sums = {each.name: each.halves for each in opened if isinstance(each, GroupSum)}
    assert sums.keys() == {early[2], late[0]}
    for survivors in (early[2:], late):
        plain = sum(in_units(masked.sent[who]) for who in survivors)
        assert np.array_equal(sum(map(in_units, sums[survivors[0]])), plain)

    accounts = backend.ledger.accounts(masked.task.operator_address, list(masked.participants))
    assert {who for who, held in accounts.items() if held.earned} == {*early[2:], *late}
    void = {it.receipt.submission.author: it.verdict.reason for it in report.lines() if not it.pay}
    assert void == dict.fromkeys([*few[:2], *silent[1:]], Reason.GROUP_TOO_SMALL)
    assert not any(held.evidence.bad for held in accounts.values())
    assert full_audit(backend, masked.task).ok


def test_removed_members_who_hold_receipts_still_unmask_their_group_and_are_paid(backend, url):
    masked = MaskedRound(backend, url, 5)
    *senders, absent = masked.participants
    masked.upload(senders)
    for who in (*senders[:2], absent):
        remove_member(backend, masked.task.id, who)
    advance(backend, masked.task.id)
    masked.answer(senders[:3])
    advance(backend, masked.task.id)

    assert {it.receipt.submission.author for it in masked.report.lines() if it.pay} == set(senders)
    assert set(masked.report.removed) == {*senders[:2], absent}
    assert full_audit(backend, masked.task).ok


def test_crashes_while_unmasking_cost_nothing(backend, url):
    masked = MaskedRound(backend, url, 5)
    before = model_of(backend, masked.task)
    masked.upload(masked.participants)
    with killed_before_commit(backend, 1):
        advance(backend, masked.task.id)
    advance(backend, masked.task.id)
    first, *rest = masked.participants
    masked.answer([first])

    # A web server that comes back gives the groups their time again, and a new worker goes on.
    with backend.db.reading() as session:
        deadline = session.get_one(Round, (masked.task.id, 1)).deadline_at
    Heartbeat(backend).beat()
    with backend.db.reading() as session:
        assert session.get_one(Round, (masked.task.id, 1)).deadline_at > deadline
    masked.answer(rest)
    with killed_before_commit(backend, 1):
        advance(backend, masked.task.id)
    advance(Backend(backend.settings), masked.task.id)

    mean = sum(map(in_units, masked.sent.values())) / 5
    change = model_of(backend, masked.task).sections["weights"] - before.sections["weights"]
    assert np.abs(change - mean).max() < 2
    assert backend.task(masked.task.id).status == TaskStatus.FINISHED
    assert full_audit(backend, masked.task).ok


def test_a_masked_round_goes_through_its_phases(backend, url):
    masked, seen = MaskedRound(backend, url, 5), []
    step = partial(take_step, backend, masked.task.id)
    upload, answer = (
        partial(masked.upload, masked.participants),
        partial(masked.answer, masked.participants),
    )
    for act in (step, upload, step, answer, step, step):
        act()
        seen.append(phase_of(backend, masked.task, 1))

    assert seen == ["open", "unmasking", "unmasking", "closed", "reported", "settled"]


def test_no_challenge_can_put_the_bond_at_stake(backend, url):
    masked, auditor = MaskedRound(backend, url, 5), KeyFile.for_new_auditor()
    auditors.grant(backend, masked.task.id, str(auditor.auditor), deposit=True)
    masked.complete_round()
    with pytest.raises(RevertError, match="its rule is not a sum"):
        challenge_sum(backend.relayer(), auditor.signer, task=masked.task.id, round=1, chunk=0)
    with pytest.raises(BadInputError, match="no sum that the contract can redo"):
        read_sum(backend.ledger, backend.ipfs, masked.task.id, 1, backend.task_key(masked.task))


def test_agents_refuse_a_coordinator_that_lies(backend, url, monkeypatch):
    masked = MaskedRound(backend, url, 10)
    (victim, *own), others = masked.groups
    keys = {who: uploader._key for who, uploader in masked.uploaders.items()}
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
                masked.upload([victim])

    masked.upload(masked.participants)
    advance(backend, masked.task.id)
    pair = UnmaskRequest(survivors=(victim, own[0]), parts=("00", "00"))
    monkeypatch.setattr(unmasking, "request_for", lambda *_: pair)
    with pytest.raises(NoUpdateError, match="never does so for fewer than 3"):
        masked.answer([victim])


def test_the_platform_refuses_what_would_spoil_its_report(backend, url):
    masked = MaskedRound(backend, url, 5)
    who, participant = next(iter(masked.participants.items()))
    session, task = masked.sessions[who], masked.task.id
    for signer, key in ((Signer.generate(), "11" * 32), (participant.signer, "00" * 32)):
        unusable = sign_mask_key(signer, backend.domain, task, key)
        with pytest.raises(BadInputError, match="key"):
            session.send("PUT", "/mask-key", json=unusable.model_dump())
    taken = masked.uploaders[list(masked.participants)[1]]._key.key
    copied = sign_mask_key(participant.signer, backend.domain, task, taken)
    with pytest.raises(BadInputError, match="another participant's"):
        session.send("PUT", "/mask-key", json=copied.model_dump())
    masked.uploaders[who].register(session)
    junk = bytes(backend.methods(task).uploads.upload_bytes)
    with pytest.raises(BadInputError, match="not masked with the group"):
        session.submit(*participant.prepare(model_of(backend, masked.task), 1, junk))

    masked.upload(masked.participants)
    advance(backend, task)
    unsigned = Unmasking(address=who, heard="0" * 64, answer="00", signature="0" * 130)
    with pytest.raises(BadInputError, match="not a signed answer"):
        session.send("POST", "/rounds/1/unmasking", json=unsigned.model_dump())


def test_an_unreadable_upload_is_blamed_alone_and_its_group_goes_on(backend, url):
    masked = MaskedRound(backend, url, 5)
    spoiler, *honest = masked.participants
    uploader, session = masked.uploaders[spoiler], masked.sessions[spoiler]
    base = uploader.begin_round(session, 1, masked.task.model)
    junk = bytes(backend.methods(masked.task.id).uploads.upload_bytes)
    root = mask_group(uploader._group, masked.task.id, 1).digest.hex()
    session.submit(uploader.sign(1, base, junk, root, 1), junk)
    masked.upload(honest)
    advance(backend, masked.task.id)
    masked.answer(honest)
    advance(backend, masked.task.id)

    judged = {len(it.members): it.reason for it in masked.report.outcome.decision.verdicts}
    assert judged == {1: Reason.UNREADABLE, 4: Reason.ACCEPTED}
    assert full_audit(backend, masked.task).ok


def test_the_audit_catches_a_false_sum(backend, url, monkeypatch):
    masked, terms = MaskedRound(backend, url, 5), GroupSum.terms
    with monkeypatch.context() as patch:
        patch.setattr(GroupSum, "terms", lambda self, weights: terms(self, weights)[:1])
        masked.complete_round()
    assert {each.check for each in full_audit(backend, masked.task).findings} == {"aggregate"}


def test_anyone_can_see_that_groups_were_not_drawn_fairly(backend, url, monkeypatch):
    def by_address(number, selected, size):
        return [sorted(selected)[:5], sorted(selected)[5:]]

    with monkeypatch.context() as patch:
        patch.setattr("fedsense_participant.uploaders.masked.draw_groups", by_address)
        patch.setattr(mask_groups, "draw_groups", by_address)
        masked = MaskedRound(backend, url, 10)
        masked.complete_round()
    (finding,) = audit(backend.ledger, backend.ipfs, masked.task.id).findings
    assert "not those that the draw gives" in finding.message


def test_a_round_that_is_run_again_is_never_masked_with_the_same_key(backend, url):
    masked = MaskedRound(backend, url, 5)
    who = next(iter(masked.participants))
    masked.upload([who])

    def key_on_the_platform():
        with backend.db.reading() as session:
            return session.get_one(Member, (masked.task.id, who)).mask_key

    first = key_on_the_platform()
    with pytest.raises(NoUpdateError, match="before the platform had this agent's key"):
        masked.upload([who])
    assert key_on_the_platform() != first
