"""Invitations and removals, on the real stores and through the web server."""

import csv
import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import requests
import time_machine

from fedsense.api import InvitationBatch, RoundStatusQuery
from fedsense.errors import (
    BadInputError,
    ForbiddenError,
    NotFoundError,
    RemovedError,
    TooLateError,
)
from fedsense.round.report import Report
from fedsense.wire.signatures import Signer
from fedsense_cli.audits import describe
from fedsense_client import Link, Platform
from fedsense_ops.backup.backups import back_up
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Invitation, Member, Phase
from fedsense_platform.recovery import recall
from fedsense_platform.recovery.reindex import rebuild
from fedsense_platform.rounds import inbox
from fedsense_platform.rounds.lifecycle import advance, take_step
from fedsense_platform.rounds.phases import held, waiting
from fedsense_platform.rounds.removals import remove_member
from fedsense_platform.tasks import invitations, publication
from tests.platform.participants import JoinedParticipant, ScriptedParticipant, draft
from tests.platform.steps import (
    complete_round,
    earnings,
    full_audit,
    join,
    joined_task,
    model_of,
    new_operator,
    newcomer,
    phase_of,
    restored,
    send_updates,
)
from tests.platform.visitors import Account, text_of


@pytest.fixture(scope="module")
def account(backend, url):
    return Account(SimpleNamespace(url=url, settings=backend.settings))


@pytest.fixture
def operator(account):
    return account.api


@pytest.fixture
def task(operator):
    return operator.publish(draft(rounds=5, min_updates=1, min_participants=1)).id


def token_of(invitation):
    return Link.parse(invitation.url).invitation


def new_token(backend, task, **terms):
    return token_of(invitations.invite(backend, task.id, InvitationBatch(**terms))[0])


def latest_report(backend, task):
    return backend.latest_report(backend.task(task.id))


def test_an_invitation_admits_one_key_which_may_always_come_back(operator, task):
    made, first = operator.invite(task, label=" Flat 3 "), Signer.generate()
    assert operator.refusal(task, token_of(made)) is None
    assert "none that is valid" in operator.refusal(task, token_of(made)[:-1])
    operator.join(task, first, token_of(made)).leave()

    with pytest.raises(ForbiddenError, match="already been used by another key"):
        operator.join(task, Signer.generate(), token_of(made))
    operator.revoke(task, made.id)
    spare = operator.invite(task)
    for token in (token_of(made), None, token_of(spare)):
        operator.join(task, first, token)

    assert made.expires_at == pytest.approx(time.time() + 30 * 86400, abs=600)
    assert [(it.used, it.state) for it in operator.invitations(task)] == [
        (1, "revoked"),
        (0, "valid"),
    ]
    [member] = operator.members(task)
    assert (member.address, member.label, member.invitation) == (first.address, "Flat 3", made.id)


def test_a_request_without_a_body_makes_the_default_invitation(operator, task, url):
    headers = {"Authorization": f"Bearer {operator.http.token}"}
    made = requests.post(f"{url}/api/v1/tasks/{task}/invitations", headers=headers).json()
    assert (made["uses"], made["label"], "#invite=" in made["url"]) == (1, "", True)


def test_an_expired_invitation_admits_no_new_key(operator, task):
    brief, lasting = (operator.invite(task, uses=2, expires_in=it) for it in ("1h", "never"))
    operator.join(task, early := Signer.generate(), token_of(brief))

    with time_machine.travel(time.time() + 3601):
        with pytest.raises(ForbiddenError, match="expired on 20"):
            operator.join(task, Signer.generate(), token_of(brief))
        operator.join(task, early, token_of(brief))
        operator.join(task, Signer.generate(), token_of(lasting))


@pytest.mark.parametrize("keys", [8, 1])
def test_joins_that_race_use_a_link_no_more_often_than_it_allows(backend, task, keys, monkeypatch):
    """Each has a backend of its own, as web servers do, and dawdles once it has read the link."""
    found, uses = backend.task(task), min(keys, 2)
    token, people = new_token(backend, found, uses=uses), [newcomer() for _ in range(keys)]
    ready, refusal = threading.Barrier(8), invitations.refusal
    monkeypatch.setattr(
        "fedsense_platform.tasks.members.refusal", lambda *it: time.sleep(0.03) or refusal(*it)
    )

    def admits(number):
        own = Backend(backend.settings)
        own.spec(task)
        ready.wait(60)
        try:
            join(own, found, people[number % keys], invitation=token)
        except ForbiddenError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(admits, range(8))) == (uses if keys > 1 else 8)


def test_many_are_made_at_once_with_a_csv_that_no_spreadsheet_runs(operator, task):
    numbered = operator.invite_many(task, count=200, label="School", csv=True)
    labels = ["=1+1", "a;=1+1;b", 'A, "B"', "电表", "<script>"]
    listed = operator.invite_many(task, labels=labels, csv=True, qr=True)

    rows = list(csv.DictReader(io.StringIO(numbered.csv)))
    assert [row["label"] for row in rows] == [f"School {at}" for at in range(1, 201)]
    assert [row["url"] for row in rows] == [each.url for each in numbered.invitations]
    assert (len({row["url"] for row in rows}), numbered.qr) == (200, None)
    assert [row["label"] for row in csv.DictReader(io.StringIO(listed.csv))] == [
        "'=1+1",
        "a;'=1+1;b",
        *labels[2:],
    ]
    assert (listed.qr.count("<svg"), "<script>" in listed.qr) == (5, False)
    operator.join(task, Signer.generate(), Link.parse(rows[-1]["url"]).invitation)
    assert [each.label for each in operator.members(task)] == ["School 200"]


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"uses": 0}, "uses"),
        ({"expires_in": "soon"}, "not a length of time"),
        ({"expires_in": 0}, "at once"),
        ({"label": "a\nb"}, "one line"),
        ({"labels": ["x" * 101]}, "at most 100"),
        ({"labels": ["a"], "count": 2}, "either"),
        ({"count": 5001}, "FEDSENSE_MAX_PARTICIPANTS"),
    ],
)
def test_terms_that_make_no_sense_are_refused(terms, cause):
    with pytest.raises(BadInputError, match=cause):
        InvitationBatch.parse(terms)


def test_a_removed_key_comes_back_only_by_a_link_made_since(operator, task):
    shared, spare, key = operator.invite(task, uses=2), operator.invite(task), Signer.generate()
    session = operator.join(task, key, token_of(shared))

    assert operator.remove(task, key.address.upper()) == [key.address]
    assert operator.remove(task, key.address) == []

    with pytest.raises(RemovedError, match="removed you"):
        session.round_status(RoundStatusQuery(wait=0))
    for token in (token_of(shared), token_of(spare), None):
        with pytest.raises(RemovedError):
            operator.join(task, key, token)
    assert [each.used for each in operator.invitations(task)] == [1, 0]
    operator.join(task, key, token_of(operator.invite(task, label="again")))
    assert [(it.label, it.removed_at) for it in operator.members(task)] == [("again", None)]
    assert [(it.address, it.readmitted) for it in operator.removals(task)] == [(key.address, True)]
    with pytest.raises(NotFoundError, match="no member"):
        operator.remove(task, Signer.generate().address)


def test_all_of_a_links_members_are_removed_and_it_admits_no_more(operator, task):
    leaked, keys = operator.invite(task, uses=9), [Signer.generate() for _ in range(4)]
    for key in keys[:3]:
        operator.join(task, key, token_of(leaked))
    operator.join(task, keys[3], token_of(operator.invite(task)))

    assert operator.remove_invited(task, leaked.id) == sorted(key.address for key in keys[:3])

    assert [it.address for it in operator.members(task) if not it.removed_at] == [keys[3].address]
    with pytest.raises(ForbiddenError, match="revoked"):
        operator.join(task, Signer.generate(), token_of(leaked))


def test_an_open_task_keeps_a_removed_key_out_and_needs_no_valid_link(operator):
    task, keys = operator.publish(draft(open=True)).id, [Signer.generate() for _ in range(2)]
    made = operator.invite(task, label="first")
    for key in keys:
        operator.join(task, key, token_of(made))
    operator.remove(task, keys[1].address)

    assert [each.label for each in operator.members(task)] == ["first", None]
    with pytest.raises(RemovedError):
        operator.join(task, keys[1])


def test_only_the_tasks_operator_sees_labels_or_removes(backend, account, operator, task, url):
    made = operator.invite(task, label="Private")
    member = JoinedParticipant(0, f"{url}/join/{task}#invite={token_of(made)}")
    advance(backend, task)
    member.send_update(1)
    rival = Account(SimpleNamespace(url=url, settings=backend.settings))
    for client in (rival.api, Platform(url)):
        for action, *given in (
            (client.members,),
            (client.invitations,),
            (client.invite_many,),
            (client.remove, member.address),
            (client.remove_invited, made.id),
        ):
            with pytest.raises(ForbiddenError):
                action(task, *given)
    assert rival.visitor().get(f"/dashboard/tasks/{task}/members").status_code == 403
    operator.remove(task, member.address)
    advance(backend, task)

    visitor = account.visitor()
    for page in ("", "/members"):
        shown = text_of(visitor.get(f"/dashboard/tasks/{task}{page}"))
        assert ("Private" in shown, "Removed" in shown) == (True, True)
    for page in (f"/explorer/tasks/{task}", f"/explorer/tasks/{task}/rounds/1"):
        shown = visitor.get(page).text
        assert ("Private" in shown, "Removed" in shown) == (False, True)
    assert b"Private" not in backend.objects.read(backend.task(task).head)


def test_a_removal_honours_receipts_gives_no_more_and_is_on_the_record(backend):
    task, people = joined_task(backend, count=5, rounds=3)
    sent, unsent, *staying = people
    receipts = complete_round(backend, task, people)
    first = backend.objects.read(backend.task(task.id).head)
    receipts += send_updates(backend, task, [sent, *staying[1:]])

    for each in (sent, unsent):
        remove_member(backend, task.id, each.address)
    with pytest.raises(RemovedError):
        inbox.receive(backend, *unsent.prepare(model_of(backend, task), 2))
    receipts += send_updates(backend, task, staying[:1])
    for each in people:
        backend.signals.mark_online(task.id, each.address)
    advance(backend, task.id)
    receipts += complete_round(backend, task, staying)

    last, audit = latest_report(backend, task), full_audit(backend, task, receipts)
    assert set(last.selected) == last.roster.evidence.keys() == {it.address for it in staying}
    assert 0 < earnings(backend, task, [unsent])[0] < earnings(backend, task, [sent])[0]
    assert {each.outcome for each in audit.checks} == {"pass"}
    both = tuple(sorted((sent.address, unsent.address)))
    assert [each.removed for each in audit.history] == [(), both, ()]
    assert f"{sent.address} in round 2" in describe(audit)
    assert (last.format, b'"removed"' in first) == (1, False)
    with pytest.raises(BadInputError, match="keys of a later format"):
        Report.parse(backend.report(last.previous).model_dump() | {"format": 1})


def test_a_round_does_not_wait_for_the_removed_and_a_fixed_report_stays_as_it_is(backend):
    task, people = joined_task(backend, count=5)
    backend.signals.mark_online(task.id, people[4].address)
    send_updates(backend, task, people[:4])

    remove_member(backend, task.id, people[4].address)
    take_step(backend, task.id)
    assert phase_of(backend, task, 1) == Phase.REPORTED
    remove_member(backend, task.id, people[3].address)
    advance(backend, task.id)
    complete_round(backend, task, people[:3])

    listed = [each.removed for each in full_audit(backend, task).history]
    assert listed == [(people[4].address,), (people[3].address,)]


def test_one_who_is_removed_while_a_round_is_being_opened_is_not_selected(backend, monkeypatch):
    task, people = joined_task(backend, count=4)
    select_from = waiting.select_from

    def too_late(*given):
        remove_member(backend, task.id, people[3].address)
        return select_from(*given)

    monkeypatch.setattr(waiting, "select_from", too_late)
    for each in people:
        backend.signals.mark_online(task.id, each.address)
    take_step(backend, task.id)
    complete_round(backend, task, people[:3])

    assert set(latest_report(backend, task).selected) == {each.address for each in people[:3]}


def test_a_restore_keeps_invitations_and_finds_later_removals_on_the_chain(
    new_backend, new_database, redis_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(held, "_GRACE_SECONDS", 0)
    old = new_backend()
    task = publication.publish(old, new_operator(old), draft(rounds=5))
    people = [ScriptedParticipant(at, task.id, old.spec(task.id), old.domain) for at in range(7)]
    before, since, forgiven, late, *staying = people
    tokens = {each: new_token(old, task, label=str(at)) for at, each in enumerate(people)}
    for each in (before, since, forgiven, *staying):
        join(old, task, each, invitation=tokens[each])
    for each in (before, forgiven):
        remove_member(old, task.id, each.address)
    back_up(old.settings.home, tmp_path / "backup.zip", old.settings)
    join(old, task, late, invitation=tokens[late])
    send_updates(old, task, [since, late, *staying])
    remove_member(old, task.id, since.address)
    take_step(old, task.id)
    join(old, task, forgiven, invitation=new_token(old, task))
    old.signals.mark_online(task.id, forgiven.address)
    advance(old, task.id)
    complete_round(old, task, active := [forgiven, late, *staying])

    new = restored(tmp_path / "backup.zip", tmp_path / "home", redis_url, new_database())
    with pytest.raises(TooLateError, match="asking its members for their receipts"):
        remove_member(new, task.id, late.address)
    rebuild(new)

    for each in (before, since):
        with pytest.raises(RemovedError):
            join(new, task, each, invitation=tokens[each])
    for each in active:
        join(new, task, each, invitation=tokens[each])
        recall.answer(new, task.id, each.address, None, b"")
    for token in tokens.values():
        with pytest.raises(ForbiddenError, match="already been used"):
            join(new, task, newcomer(), invitation=token)
    with new.db.reading() as session:
        link = session.get_one(Member, (task.id, late.address)).invitation_id
        assert session.get_one(Invitation, link).label == "3"
    advance(new, task.id)
    complete_round(new, task, active)
    audit = full_audit(new, task)
    assert (audit.ok, [len(each.removed) for each in audit.history]) == (True, [3, 0, 0])
