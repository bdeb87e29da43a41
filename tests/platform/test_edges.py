"""Edges on the real stores: real edge servers, the agents' own uploaders, and a worker's steps."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from fedsense.api import SUBMISSION_HEADER
from fedsense.errors import BadInputError, FedsenseError, ForbiddenError, UnreachableError
from fedsense.round.edge_reports import EdgeReport
from fedsense.rules.aggregation import Sum, Term, step
from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.rules.payout.equal import Equal
from fedsense.rules.verdicts import Reason
from fedsense.topologies.edges.messages import Delivery, EdgeInfo
from fedsense.topologies.edges.round import run_at_edge
from fedsense.wire.update import Section
from fedsense_auditor import audit
from fedsense_auditor.bundles import audit_bundle, export_bundle
from fedsense_client import Link, Platform
from fedsense_node.edge.keys import edge_key
from fedsense_node.edge.originals import WithEdges
from fedsense_node.edge.server import ListenSettings, run_edge
from fedsense_node.edge.uplink import Uplink
from fedsense_ops.edge import edge_listening
from fedsense_ops.services.ports import free_port
from fedsense_ops.services.process import eventually
from fedsense_participant.uploaders.edge import EdgeUploader
from fedsense_platform.db.database import Database
from fedsense_platform.db.snapshots import copy_rows, snapshot
from fedsense_platform.db.tables import Table
from fedsense_platform.rounds import actions
from fedsense_platform.rounds.lifecycle import advance
from fedsense_platform.rounds.removals import remove_member
from fedsense_platform.tasks import edges
from tests.platform.participants import draft
from tests.platform.served import offer_of, published
from tests.platform.steps import model_of
from tests.platform.visitors import Account, error_beside, text_of


def persist(request):
    for _ in range(20):
        with suppress(UnreachableError):
            return request()
        time.sleep(0.05)
    return request()


class EdgeTask:
    """A task with two edges, and three participants near each."""

    def __init__(self, backend, url, folder, **changes):
        self.backend, self.url, self.folders = backend, url, [folder / "a", folder / "b"]
        self.task, self.participants = published(backend, 6, topology="edge", **changes)
        self.keys, self.running = [edge_key(each) for each in self.folders], {}
        self.urls = {}
        for number, key in enumerate(self.keys):
            edges.name_edge(backend, self.task.id, str(key.auditor))
            self.start(number)
        self.uploaders, self.sessions, self.sent = {}, {}, {}
        for at, participant in enumerate(self.participants):
            uploader = EdgeUploader(
                Platform(url), offer_of(backend, self.task), participant.signer, persist
            )
            uploader.preferred = self.keys[at // 3].auditor.address
            self.uploaders[participant], self.sessions[participant] = (
                uploader,
                uploader.platform.join(self.task.id, participant.signer),
            )
            uploader.register(self.sessions[participant])

    def start(self, number, port=0):
        stack = self.running[number] = ExitStack()
        working = run_edge(
            Link(self.url), [self.task.id], self.folders[number], ListenSettings(port=port)
        )
        (self.service,) = stack.enter_context(working)
        self.urls[number] = self.service.uplink.url

    def stop(self, *numbers):
        for number in numbers:
            self.running[number].close()

    def restart(self, number):
        self.stop(number)
        self.start(number, urlsplit(self.urls[number]).port)

    def open(self):
        for participant in self.participants:
            self.backend.signals.mark_online(self.task.id, participant.address)
        advance(self.backend, self.task.id)

    def send(self, participants, alter=lambda participant, update: update):
        task = self.backend.task(self.task.id)
        number, bases = task.settled + 1, {}
        for participant in participants:
            bases[participant] = self.uploaders[participant].begin_round(
                self.sessions[participant], number, task.model
            )
            self.sent[participant.address] = alter(
                participant, participant.learner.update(bases[participant], number)
            )

        def deliver(participant):
            given = (
                number,
                bases[participant],
                self.sent[participant.address],
                participant.learner.rows,
            )
            return self.uploaders[participant].upload(self.sessions[participant], *given)

        with ThreadPoolExecutor(len(participants)) as pool:
            return list(pool.map(deliver, participants))

    def complete_round(self, **how):
        self.open()
        receipts = self.send(self.participants, **how)
        advance(self.backend, self.task.id)
        return receipts

    @property
    def report(self):
        return self.backend.latest_report(self.backend.task(self.task.id))

    def audit(self, *, full=True, is_local=True, **more):
        key = self.backend.task_key(self.task) if full else None
        store = WithEdges(self.backend.ipfs, is_local=is_local)
        return audit(self.backend.ledger, store, self.task.id, key=key, **more)


@pytest.fixture
def new_edge_task(backend, url, tmp_path):
    made = []
    yield lambda **changes: made.append(EdgeTask(backend, url, tmp_path, **changes)) or made[-1]
    for edge_task in made:
        edge_task.stop(0, 1)


def test_an_edge_goes_on_without_a_removed_member_whose_update_it_holds(backend, new_edge_task):
    edge_task = new_edge_task()
    edge_task.open()
    *others, removed = edge_task.participants
    upload = removed.prepare(model_of(backend, edge_task.task), 1)
    sent = {"data": upload[1], "headers": {SUBMISSION_HEADER: upload[0].to_bytes().decode()}}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(Platform(edge_task.urls[1]).http.call, Delivery, "POST", "/updates", **sent)
        service = edge_task.service
        assert eventually(lambda: service._round and removed.address in service._round.held, 30)

        remove_member(backend, edge_task.task.id, removed.address)
        receipts = edge_task.send(others)
        advance(backend, edge_task.task.id)
        edge_task.open()

    assert set(edge_task.report.receipts) == set(receipts)
    assert edge_task.report.removed == (removed.address,)
    assert edge_task.audit().ok


def test_edges_give_the_flat_sum_pay_each_person_and_pass_the_audit(
    backend, new_edge_task, tmp_path
):
    edge_task = new_edge_task(defence={"name": "default"})
    edge_task.complete_round()
    bound, before = (
        edge_task.report.outcome.decision.tallies["edge"]["bound"],
        model_of(backend, edge_task.task),
    )
    edge_task.restart(1)

    def quadrupled(participant, update):
        values, exponent = update.sections["weights"]
        return replace(
            update, sections=update.sections | {"weights": Section(values, exponent + 2)}
        )

    receipts, report = edge_task.complete_round(alter=quadrupled), edge_task.report
    accepted = [each for each in report.outcome.decision.verdicts if each.accepted]
    flat = FedAvg().sum([Term(edge_task.sent[each.name], each.weights) for each in accepted])
    assert step(before, flat).content == model_of(backend, edge_task.task).content
    assert [len(each.verdicts) for each in report.edges] == [3, 3]
    assert all(each.histories_before for each in report.edges)

    # All updates have grown, so only the last report could have given the bound that clips them.
    lengths = [
        it.weights["weights"]
        * (it.measurement.exact["norm"] >> it.measurement.exponents["weights"])
        for it in accepted
    ]
    assert sum(lengths) >> 22 == pytest.approx(bound, rel=0.01)
    accounts = backend.ledger.accounts(edge_task.task.operator_address, list(edge_task.sent))
    assert all(held.earned for held in accounts.values())
    assert edge_task.audit(receipts=receipts).ok
    # These edges are on loopback, where the reports of a task elsewhere may not send an auditor.
    assert {each.check for each in edge_task.audit(is_local=False).findings} == {"objects"}

    key, bundle = backend.task_key(edge_task.task), tmp_path / "task.zip"
    export_bundle(bundle, backend.ledger, WithEdges(backend.ipfs, is_local=True), edge_task.task.id)
    edge_task.service.originals.hand_over(edge_task.service.uplink)
    edge_task.stop(0, 1)
    assert audit_bundle(bundle, key=key).ok
    assert edge_task.audit(full=False).ok
    with pytest.raises(
        UnreachableError, match=f"could not check.*{edge_task.keys[0].auditor.address}"
    ):
        edge_task.audit()


def test_when_an_edge_dies_its_people_move_and_are_judged_with_the_others(backend, new_edge_task):
    edge_task = new_edge_task(rounds=1)
    edge_task.open()
    edge_task.send(edge_task.participants[3:])
    edge_task.stop(0)
    edge_task.send(edge_task.participants[:3])
    advance(backend, edge_task.task.id)

    (survivor,) = edge_task.report.edges
    assert survivor.edge == edge_task.keys[1].auditor.address
    assert [each.reason for each in survivor.verdicts] == [Reason.ACCEPTED] * 6
    assert edge_task.audit().ok


def test_an_edge_does_not_wait_for_someone_who_passes(backend, new_edge_task):
    edge_task = new_edge_task(rounds=1)
    edge_task.open()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(edge_task.send, edge_task.participants[1:])
        edge_task.sessions[edge_task.participants[0]].pass_round()
        assert len(sending.result()) == 5


def test_a_task_can_end_on_a_round_of_edges_that_the_rules_fail_on(
    backend, new_edge_task, monkeypatch
):
    edge_task = new_edge_task(payout={"name": "equal"})
    monkeypatch.setattr(Equal, "pay", lambda *given: 1 // 0)
    receipts = edge_task.complete_round()
    actions.stop(backend, edge_task.task.id)
    advance(backend, edge_task.task.id)

    assert edge_task.report.failure.startswith("ZeroDivisionError")
    assert edge_task.audit(receipts=receipts).findings == ()


def test_an_edge_whose_address_breaks_the_client_is_passed_over(backend, url, monkeypatch):
    task, (participant,) = published(backend, 1, topology="edge")
    uploader = EdgeUploader(Platform(url), offer_of(backend, task), participant.signer, persist)

    def unparsable(address):
        raise ValueError("label empty or too long")

    monkeypatch.setattr("fedsense_participant.uploaders.edge.Platform", unparsable)
    assert uploader._first_to_answer([EdgeInfo(address=participant.address, url=url)]) is None


def nudged_sum(result):
    total = result.total.sections["weights"].copy()
    total[3] += 1
    return result._replace(total=Sum({"weights": total}))


def inflated_worth(result):
    first, *rest = result.verdicts
    return result._replace(verdicts=(first.model_copy(update={"worth": 10**6}), *rest))


def cheating(monkeypatch, edge_task, cheat):
    """The first edge cheats."""
    own = edge_task.participants[0].address

    def dishonest(*given):
        result = run_at_edge(*given)
        return cheat(result) if own in {each.name for each in result.verdicts} else result

    monkeypatch.setattr("fedsense_node.edge.partial_aggregates.run_at_edge", dishonest)


@pytest.mark.parametrize(
    ("cheat", "check"), [(nudged_sum, "aggregate"), (inflated_worth, "measurements")]
)
def test_the_audit_names_a_cheating_edge(new_edge_task, monkeypatch, cheat, check):
    edge_task = new_edge_task(rounds=1)
    cheating(monkeypatch, edge_task, cheat)
    edge_task.complete_round()
    (finding,) = edge_task.audit().findings
    assert finding.check == check
    assert f"edge {edge_task.keys[0].auditor.address} signed falsely" in finding.message


def huge_sum(result):
    return result._replace(total=Sum({"weights": result.total.sections["weights"] * 3}))


def unfair_verdict(result):
    first, *rest = result.verdicts
    return result._replace(verdicts=(first.model_copy(update={"reason": Reason.HARMFUL}), *rest))


@pytest.mark.parametrize(("cheat", "why"), [(huge_sum, "sum"), (unfair_verdict, "do not follow")])
def test_the_platform_refuses_a_plain_cheat_at_once(
    backend, new_edge_task, monkeypatch, cheat, why
):
    edge_task = new_edge_task(rounds=1)
    edge_task.restart(0)
    edge_task.open()
    edge_task.send(edge_task.participants[3:])
    with monkeypatch.context() as patch:
        cheating(
            patch, edge_task, lambda result: cheat(result) if len(result.verdicts) == 3 else result
        )
        edge_task.send(edge_task.participants[:3])
    advance(backend, edge_task.task.id)

    assert why in str(edge_task.service.failure)
    assert [len(each.verdicts) for each in edge_task.report.edges] == [6]
    assert edge_task.audit().ok


def test_anyone_sees_a_platform_alter_what_an_edge_signed(backend, new_edge_task, monkeypatch):
    edge_task, honest = new_edge_task(rounds=1), edges.round_edges

    def altered(*place):
        first, second = honest(*place)
        verdicts = tuple(each.model_copy(update={"worth": 5}) for each in first.verdicts)
        return [EdgeReport.model_copy(first, update={"verdicts": verdicts}), second]

    monkeypatch.setattr("fedsense_platform.rounds.report.round_edges", altered)
    edge_task.complete_round()
    (finding,) = edge_task.audit(full=False).findings
    assert "did not sign that report" in finding.message


def test_only_named_edges_send_and_participants_go_through_them(
    backend, url, new_edge_task, tmp_path
):
    edge_task = new_edge_task(rounds=1)
    edge_task.open()
    participant, stranger = edge_task.participants[0], edge_key(tmp_path / "stranger")
    with pytest.raises(ForbiddenError, match="only through its edges"):
        edge_task.sessions[participant].submit(
            *participant.prepare(model_of(backend, edge_task.task), 1)
        )
    with pytest.raises(ForbiddenError, match="is no edge of task"):
        Uplink(Platform(url), edge_task.task.id, stranger.signer, url)
    with pytest.raises(FedsenseError, match="not settled"):
        edge_task.service.uplink.hand_over(1, b"anything")
    with pytest.raises(BadInputError, match="fedsense-parcel/1"):
        edge_task.service.uplink._session.send("POST", "/edge/parcels", data=b"junk")
    edges.dismiss(backend, edge_task.task.id, edge_task.keys[1].auditor.address)
    with pytest.raises(ForbiddenError, match="has ended"):
        edge_task.service.uplink.start()


def test_an_operator_names_an_edge_on_the_dashboard_and_it_serves_pinned_tls(
    backend, url, tmp_path
):
    account = Account(SimpleNamespace(url=url, settings=backend.settings))
    task, visitor = account.api.publish(draft(topology="edge")).id, account.visitor()
    page, edge = f"/dashboard/tasks/{task}/edges", edge_key(tmp_path).auditor
    assert page in visitor.get(f"/dashboard/tasks/{task}").text
    assert "fedsense edge" in error_beside(visitor.send_form(page, edge="wrong"), "edge")
    assert "not yet started" in text_of(visitor.send_form(page, edge=str(edge)))

    public = f"https://127.0.0.1:{free_port()}"
    listening = replace(edge_listening(tmp_path, 0, public, None, None), host="127.0.0.1")
    with run_edge(Link(url), [task], tmp_path, listening):
        (listed,) = edges.edges_at_work(backend, task)
        assert Platform(listed.url).http.call(EdgeInfo, "GET", "/edge").address == edge.address
        assert f"At {public}, chosen by 0" in text_of(visitor.get(page))
    assert "Dismissed" in text_of(visitor.send_form(page, f"{page}/{edge.address}/dismiss"))
    assert (
        Account(SimpleNamespace(url=url, settings=backend.settings)).visitor().get(page).status_code
        == 403
    )


@pytest.mark.parametrize(
    "change", [{"defence": {"name": "median"}}, {"privacy": {"secure_aggregation": True}}]
)
def test_what_edges_cannot_sum_is_refused_at_publication(change):
    with pytest.raises(BadInputError, match="the edge topology needs"):
        draft(topology="edge", **change)


@pytest.mark.parametrize("undone", [1, 2])
def test_running_edges_redo_the_rounds_that_a_restore_undid(
    backend, new_edge_task, tmp_path, monkeypatch, undone
):
    edge_task, backup, refused = (
        new_edge_task(rounds=3),
        Database(f"sqlite:///{tmp_path / 'backup'}"),
        set(),
    )
    edge_task.open()
    backup.migrate()
    with snapshot(backend.db) as rows, backup.writing() as session:
        copy_rows(rows, session.connection())
    block = backend.ledger.rpc.call("evm_snapshot")
    edge_task.restart(1)  # The backup lacks its new session.
    old = [edge_task.complete_round() for _ in range(undone - 1)]
    edge_task.open()
    old.append(edge_task.send(edge_task.participants))

    def down(backend, task, token):
        refused.add(token)
        raise UnreachableError("the platform is down")

    with monkeypatch.context() as patch:
        patch.setattr(edges, "status_for", down)
        advance(backend, edge_task.task.id)
        edge_task.open()
        assert eventually(lambda: len(refused) == 2, 60)
        patch.setattr(edges, "edge_with_token", down)
        backend.ledger.rpc.call("evm_revert", block)
        with snapshot(backup) as rows, backend.db.writing() as session:
            for table in reversed(Table.metadata.sorted_tables):
                session.execute(table.delete())
            copy_rows(rows, session.connection())
        backend.signals.announce(edge_task.task.id)

    receipts = edge_task.complete_round()

    assert not {*receipts} & {*old[0]}
    assert [len(each.verdicts) for each in edge_task.report.edges] == [3, 3]
    assert edge_task.audit(receipts=receipts).ok


def test_an_edge_comes_back_on_the_port_that_its_reports_name(new_edge_task, caplog):
    edge_task = new_edge_task()
    first = edge_task.urls[0]

    edge_task.stop(0)
    with socket.create_server(("127.0.0.1", urlsplit(first).port)):
        edge_task.start(0)
    assert f"port {urlsplit(first).port} is taken" in caplog.text
    edge_task.stop(0)
    edge_task.start(0)

    assert edge_task.urls[0] == first
