"""Edges on the real stores: real edge servers, the agents' own uploaders, and a worker's steps."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from fedsense.errors import BadInputError, FedsenseError, ForbiddenError, UnreachableError
from fedsense.round.edge_reports import EdgeReport
from fedsense.rules.aggregation import Sum, Term, step
from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.rules.payout.equal import Equal
from fedsense.rules.verdicts import Reason
from fedsense.topologies.edges.messages import EdgeInfo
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
from fedsense_platform.rounds.lifecycle import advance
from fedsense_platform.tasks import actions, edges
from tests.platform.by_hand import model_of
from tests.platform.crowd import draft
from tests.platform.served import offer_of, published, served
from tests.platform.visitors import Account, error_beside, text_of


@pytest.fixture(scope="module")
def backend(new_backend):
    return new_backend()


@pytest.fixture(scope="module")
def url(backend):
    with served(backend) as address:
        yield address


def persist(request):
    for _ in range(20):
        with suppress(UnreachableError):
            return request()
        time.sleep(0.05)
    return request()


class Town:
    """A task with two edges, and three participants near each."""

    def __init__(self, backend, url, folder, **changes):
        self.backend, self.url, self.folders = backend, url, [folder / "a", folder / "b"]
        self.task, self.hands = published(backend, 6, topology="edge", **changes)
        self.keys, self.running = [edge_key(each) for each in self.folders], {}
        self.urls = {}
        for number, key in enumerate(self.keys):
            edges.name_edge(backend, self.task.id, str(key.auditor))
            self.start(number)
        self.uploaders, self.sessions, self.sent = {}, {}, {}
        for at, hand in enumerate(self.hands):
            uploader = EdgeUploader(
                Platform(url), offer_of(backend, self.task), hand.signer, persist
            )
            uploader.preferred = self.keys[at // 3].auditor.address
            self.uploaders[hand], self.sessions[hand] = (
                uploader,
                uploader.platform.join(self.task.id, hand.signer),
            )
            uploader.register(self.sessions[hand])

    def start(self, number, port=0):
        stack = self.running[number] = ExitStack()
        working = run_edge(
            Link(self.url), [self.task.id], self.folders[number], ListenSettings(port=port)
        )
        (self.station,) = stack.enter_context(working)
        self.urls[number] = self.station.uplink.url

    def stop(self, *numbers):
        for number in numbers:
            self.running[number].close()

    def restart(self, number):
        self.stop(number)
        self.start(number, urlsplit(self.urls[number]).port)

    def open(self):
        for hand in self.hands:
            self.backend.signals.mark_online(self.task.id, hand.address)
        advance(self.backend, self.task.id)

    def send(self, hands, alter=lambda hand, update: update):
        task = self.backend.task(self.task.id)
        number, bases = task.settled + 1, {}
        for hand in hands:
            bases[hand] = self.uploaders[hand].begin_round(self.sessions[hand], number, task.model)
            self.sent[hand.address] = alter(hand, hand.learner.update(bases[hand], number))

        def deliver(hand):
            given = (number, bases[hand], self.sent[hand.address], hand.learner.rows)
            return self.uploaders[hand].upload(self.sessions[hand], *given)

        with ThreadPoolExecutor(len(hands)) as pool:
            return list(pool.map(deliver, hands))

    def play(self, **how):
        self.open()
        receipts = self.send(self.hands, **how)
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
def new_town(backend, url, tmp_path):
    towns = []
    yield lambda **changes: towns.append(Town(backend, url, tmp_path, **changes)) or towns[-1]
    for town in towns:
        town.stop(0, 1)


def test_edges_give_the_flat_sum_pay_each_person_and_pass_the_audit(backend, new_town, tmp_path):
    town = new_town(defence={"name": "default"})
    town.play()
    bound, before = (
        town.report.outcome.decision.tallies["edge"]["bound"],
        model_of(backend, town.task),
    )
    town.restart(1)

    def doubled(hand, update):
        values, exponent = update.sections["weights"]
        return replace(update, sections={"weights": Section(values, exponent + 1)})

    receipts, report = town.play(alter=doubled), town.report
    accepted = [each for each in report.outcome.decision.verdicts if each.accepted]
    flat = FedAvg().sum([Term(town.sent[each.name], each.weights) for each in accepted])
    assert step(before, flat).content == model_of(backend, town.task).content
    assert [len(each.verdicts) for each in report.edges] == [3, 3]
    assert all(each.histories_before for each in report.edges)

    # Every update has doubled, so only the last report could have given the bound that clips them.
    lengths = [
        it.weights["weights"]
        * (it.measurement.exact["norm"] >> it.measurement.exponents["weights"])
        for it in accepted
    ]
    assert sum(lengths) >> 22 == pytest.approx(bound, rel=0.01)
    accounts = backend.ledger.accounts(town.task.operator_address, list(town.sent))
    assert all(held.earned for held in accounts.values())
    assert town.audit(receipts=receipts).ok
    # These edges are on loopback, where the reports of a task elsewhere may not send an auditor.
    assert {each.check for each in town.audit(is_local=False).findings} == {"objects"}

    key, bundle = backend.task_key(town.task), tmp_path / "task.zip"
    export_bundle(bundle, backend.ledger, WithEdges(backend.ipfs, is_local=True), town.task.id)
    town.station.originals.hand_over(town.station.uplink)
    town.stop(0, 1)
    assert audit_bundle(bundle, key=key).ok
    assert town.audit(full=False).ok
    with pytest.raises(UnreachableError, match=f"could not check.*{town.keys[0].auditor.address}"):
        town.audit()


def test_when_an_edge_dies_its_people_move_and_are_judged_with_the_others(backend, new_town):
    town = new_town(rounds=1)
    town.open()
    town.send(town.hands[3:])
    town.stop(0)
    town.send(town.hands[:3])
    advance(backend, town.task.id)

    (survivor,) = town.report.edges
    assert survivor.edge == town.keys[1].auditor.address
    assert [each.reason for each in survivor.verdicts] == [Reason.ACCEPTED] * 6
    assert town.audit().ok


def test_an_edge_does_not_wait_for_someone_who_passes(backend, new_town):
    town = new_town(rounds=1)
    town.open()
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(town.send, town.hands[1:])
        town.sessions[town.hands[0]].pass_round()
        assert len(sending.result()) == 5


def test_a_task_can_end_on_a_round_of_edges_that_the_rules_fail_on(backend, new_town, monkeypatch):
    town = new_town(payout={"name": "equal"})
    monkeypatch.setattr(Equal, "pay", lambda *given: 1 // 0)
    receipts = town.play()
    actions.stop(backend, town.task.id)
    advance(backend, town.task.id)

    assert town.report.failure.startswith("ZeroDivisionError")
    assert town.audit(receipts=receipts).findings == ()


def test_an_edge_whose_address_breaks_the_client_is_passed_over(backend, url, monkeypatch):
    task, (hand,) = published(backend, 1, topology="edge")
    uploader = EdgeUploader(Platform(url), offer_of(backend, task), hand.signer, persist)

    def unparsable(address):
        raise ValueError("label empty or too long")

    monkeypatch.setattr("fedsense_participant.uploaders.edge.Platform", unparsable)
    assert uploader._first_to_answer([EdgeInfo(address=hand.address, url=url)]) is None


def nudged_sum(result):
    total = result.total.sections["weights"].copy()
    total[3] += 1
    return result._replace(total=Sum({"weights": total}))


def inflated_worth(result):
    first, *rest = result.verdicts
    return result._replace(verdicts=(first.model_copy(update={"worth": 10**6}), *rest))


def cheating(monkeypatch, town, cheat):
    """The first edge cheats."""
    relay, own = EdgeRound.relay, town.hands[0].address

    def dishonest(self, *recorded):
        result = relay(self, *recorded)
        return cheat(result) if not recorded and own in self._selected else result

    monkeypatch.setattr(EdgeRound, "relay", dishonest)


@pytest.mark.parametrize(
    ("cheat", "check"), [(nudged_sum, "aggregate"), (inflated_worth, "measurements")]
)
def test_the_audit_names_a_cheating_edge(new_town, monkeypatch, cheat, check):
    town = new_town(rounds=1)
    cheating(monkeypatch, town, cheat)
    town.play()
    (finding,) = town.audit().findings
    assert finding.check == check
    assert f"edge {town.keys[0].auditor.address} signed falsely" in finding.message


def huge_sum(result):
    return result._replace(total=Sum({"weights": result.total.sections["weights"] * 3}))


def unfair_verdict(result):
    first, *rest = result.verdicts
    return result._replace(verdicts=(first.model_copy(update={"reason": Reason.HARMFUL}), *rest))


@pytest.mark.parametrize(("cheat", "why"), [(huge_sum, "sum"), (unfair_verdict, "do not follow")])
def test_the_platform_refuses_a_plain_cheat_at_once(backend, new_town, monkeypatch, cheat, why):
    town = new_town(rounds=1)
    town.restart(0)
    town.open()
    town.send(town.hands[3:])
    with monkeypatch.context() as patch:
        cheating(patch, town, lambda result: cheat(result) if len(result.verdicts) == 3 else result)
        town.send(town.hands[:3])
    advance(backend, town.task.id)

    assert why in str(town.station.failure)
    assert [len(each.verdicts) for each in town.report.edges] == [6]
    assert town.audit().ok


def test_anyone_sees_a_platform_alter_what_an_edge_signed(backend, new_town, monkeypatch):
    town, honest = new_town(rounds=1), edges.round_edges

    def altered(*place):
        first, second = honest(*place)
        verdicts = tuple(each.model_copy(update={"worth": 5}) for each in first.verdicts)
        return [EdgeReport.model_copy(first, update={"verdicts": verdicts}), second]

    monkeypatch.setattr("fedsense_platform.rounds.report.round_edges", altered)
    town.play()
    (finding,) = town.audit(full=False).findings
    assert "did not sign that report" in finding.message


def test_only_named_edges_send_and_participants_go_through_them(backend, url, new_town, tmp_path):
    town = new_town(rounds=1)
    town.open()
    hand, stranger = town.hands[0], edge_key(tmp_path / "stranger")
    with pytest.raises(ForbiddenError, match="only through its edges"):
        town.sessions[hand].submit(*hand.prepare(model_of(backend, town.task), 1))
    with pytest.raises(ForbiddenError, match="is no edge of task"):
        Uplink(Platform(url), town.task.id, stranger.signer, url)
    with pytest.raises(FedsenseError, match="not settled"):
        town.station.uplink.hand_over(1, b"anything")
    with pytest.raises(BadInputError, match="fedsense-parcel/1"):
        town.station.uplink._session.send("POST", "/edge/parcels", data=b"junk")
    edges.dismiss(backend, town.task.id, town.keys[1].auditor.address)
    with pytest.raises(ForbiddenError, match="has ended"):
        town.station.uplink.start()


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
    with pytest.raises(BadInputError, match="edges"):
        draft(topology="edge", **change)


@pytest.mark.parametrize("undone", [1, 2])
def test_running_edges_redo_the_rounds_that_a_restore_undid(
    backend, new_town, tmp_path, monkeypatch, undone
):
    town, backup, refused = new_town(rounds=3), Database(f"sqlite:///{tmp_path / 'backup'}"), set()
    town.open()
    backup.migrate()
    with snapshot(backend.db) as rows, backup.writing() as session:
        copy_rows(rows, session.connection())
    block = backend.ledger.rpc.call("evm_snapshot")
    town.restart(1)  # The backup lacks its new session.
    old = [town.play() for _ in range(undone - 1)]
    town.open()
    old.append(town.send(town.hands))

    def down(backend, task, token):
        refused.add(token)
        raise UnreachableError("the platform is down")

    with monkeypatch.context() as patch:
        patch.setattr(edges, "docket", down)
        advance(backend, town.task.id)
        town.open()
        assert eventually(lambda: len(refused) == 2, 60)
        patch.setattr(edges, "edge_with_token", down)
        backend.ledger.rpc.call("evm_revert", block)
        with snapshot(backup) as rows, backend.db.writing() as session:
            for table in reversed(Table.metadata.sorted_tables):
                session.execute(table.delete())
            copy_rows(rows, session.connection())
        backend.signals.announce(town.task.id)

    receipts = town.play()

    assert not {*receipts} & {*old[0]}
    assert [len(each.verdicts) for each in town.report.edges] == [3, 3]
    assert town.audit(receipts=receipts).ok


def test_an_edge_comes_back_on_the_port_that_its_reports_name(new_town, caplog):
    town = new_town()
    first = town.urls[0]

    town.stop(0)
    with socket.create_server(("127.0.0.1", urlsplit(first).port)):
        town.start(0)
    assert f"port {urlsplit(first).port} is taken" in caplog.text
    town.stop(0)
    town.start(0)

    assert town.urls[0] == first
