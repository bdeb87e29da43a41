"""The explorer and the dashboard, against what the contract holds."""

import csv
import io
import re
from concurrent.futures import ThreadPoolExecutor
from time import sleep
from types import SimpleNamespace

import pytest

from fedsense.export import load
from fedsense.wire.amounts import TOKEN, format_amount
from fedsense_auditor.keys import KeyFile, named_auditors
from fedsense_participant.offer import ledger_of
from fedsense_platform.web.app import create_app
from tests.platform.participants import draft, task_with_participants
from tests.platform.visitors import Account, Visitor, error_beside, text_of

NAME = '=HYPERLINK("x") <script>alert(1)</script> 100%'
COALITIONS = {"topology": "coalitions"}


@pytest.fixture(scope="module")
def finished(platform):
    """A finished task of two rounds, in which the first of four sent something unreadable."""
    account = Account(platform)
    task, participants = task_with_participants(
        account.api, 4, name=NAME, description="<b>bold</b>", reward_per_round=7
    )
    for number in (1, 2):
        size = len(participants[0].prepare(participants[0].base_of(number), number)[1])
        participants[0].send_update(number, sealed=bytes([number]) * size)
        for participant in participants[1:]:
            participant.send_update(number)
    account.api.watch(task, 1)
    return SimpleNamespace(
        id=task,
        account=account,
        visitor=account.visitor(),
        people=[participant.address for participant in participants],
        rounds=account.api.rounds(task),
        ledger=ledger_of(account.api),
    )


@pytest.fixture
def anyone(platform):
    return Visitor(platform.url)


def rows_of(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


def test_every_link_of_the_explorer_leads_somewhere_and_names_stay_text(finished, anyone):
    seen, waiting = set(), [f"/explorer/tasks/{finished.id}"]
    while waiting:
        seen.add(path := waiting.pop())
        page = anyone.get(path)
        assert page.status_code == 200, path
        assert "<script>alert" not in page.text
        assert "<b>" not in page.text
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        # Participants and objects lead on to other tests' tasks.
        if not path.startswith(("/explorer/addresses", "/explorer/objects")):
            waiting += set(re.findall('href="(/explorer/[^"?]+)', page.text)) - seen - set(waiting)
    kinds = {path.split("/")[2] for path in seen}
    assert kinds == {"tasks", "addresses", "transactions", "objects", "contracts"}


def test_search_finds_each_kind_of_thing(finished, anyone):
    first, person = finished.rounds[0], finished.people[1]
    expected = {
        f"task {finished.id}": f"/tasks/{finished.id}",
        f" Task {finished.id}, round 2": f"/tasks/{finished.id}/rounds/2",
        "0x" + person[2:].upper(): f"/addresses/{person}",
        first.transactions[0]: f"/transactions/{first.transactions[0]}",
        f"ipfs://{first.report}": f"/objects/{first.report}",
    }
    for asked, path in expected.items():
        found = anyone.get("/explorer/search", params={"q": asked})
        assert (found.status_code, found.url) == (200, f"{anyone.url}/explorer{path}")

    def results(asked):
        return text_of(anyone.get("/explorer/search", params={"q": asked}))

    assert NAME in results("hyperlink")
    assert NAME in results(str(finished.id))
    assert person in results(f"{person[:8]}…{person[-4:]}")
    assert "Nothing matches" in results("hyper%link")
    assert f"The report in Task {finished.id} , Round 1" in results(first.report)


def test_pages_and_files_agree_with_the_contract_to_the_last_unit(finished, anyone):
    operator, person = finished.account.row.address, finished.people[1]
    earned = {
        who: each.earned
        for who, each in finished.ledger.accounts(operator, finished.people).items()
    }
    paid = f"Paid {format_amount(sum(earned.values()))} tokens Budget left 0 tokens"
    assert paid in text_of(anyone.get(f"/explorer/tasks/{finished.id}"))
    assert paid in text_of(finished.visitor.get(f"/dashboard/tasks/{finished.id}"))

    verdicts = rows_of(finished.visitor.get(f"/dashboard/tasks/{finished.id}/verdicts.csv"))
    for who, units in earned.items():
        theirs = [row for row in verdicts if row["participant"] == who]
        assert sum(int(row["pay"].replace(".", "")) for row in theirs) == units
        assert {row["verdict"] for row in theirs} == {"accepted" if units else "unreadable"}

    operators = {task.operator for task in finished.account.api.tasks()}
    in_all = finished.ledger.earnings(person, sorted(operators)).earned
    assert f"Earned {format_amount(in_all)} " in text_of(
        anyone.get(f"/explorer/addresses/{person}")
    )


def test_the_grid_puts_the_refused_first(finished, anyone):
    page = anyone.get(f"/explorer/tasks/{finished.id}?page=99&until=99").text
    rows = re.findall('<th scope="row">.*?</tr>', page, re.S)
    marks = [re.findall('<td class="[a-z]+" title="(.*?)"', row) for row in rows]
    assert finished.people[0] in rows[0]
    assert marks == [["Refused: unreadable"] * 2, *[["Accepted"] * 2] * 3]


def test_a_name_is_no_formula_in_the_results(finished):
    rows = rows_of(finished.visitor.get(f"/dashboard/tasks/{finished.id}/rounds.csv"))
    assert [(row["task"], row["round"]) for row in rows] == [(f"'{NAME}", "1"), (f"'{NAME}", "2")]
    assert [row["model"] for row in rows] == [each.model for each in finished.rounds]


def test_any_rounds_model_downloads(finished, tmp_path):
    path = f"/dashboard/tasks/{finished.id}/rounds/%d/model.safetensors"
    (tmp_path / "model").write_bytes(finished.visitor.get(path % 1).content)
    card = load(tmp_path / "model").card
    assert (card.model, card.provenance.round) == (finished.rounds[0].model, 1)
    assert finished.visitor.get(path % 3).status_code == 404


def test_a_task_without_rounds_has_pages_and_empty_results(finished):
    task = finished.account.api.publish(draft()).id
    for name in ("rounds.csv", "verdicts.csv"):
        results = finished.visitor.get(f"/dashboard/tasks/{task}/{name}")
        assert (results.status_code, rows_of(results)) == (200, [])
    assert "No rounds yet" in text_of(finished.visitor.get(f"/explorer/tasks/{task}"))


def test_pages_follow_what_a_topology_declares(finished, anyone):
    """Jinja takes an attribute that has been renamed for false, and says nothing."""
    star, peers = (finished.account.api.publish(draft(**it)).id for it in ({}, COALITIONS))

    assert "Latest model as ONNX" in finished.visitor.get(f"/dashboard/tasks/{finished.id}").text
    assert "Each peer keeps its own" in anyone.get(f"/explorer/tasks/{peers}").text
    for task, command, hint in ((star, "join", "opens an app"), (peers, "peer", "--at EAST")):
        page = text_of(anyone.get(f"/join/{task}"))
        assert (f"fedsense {command} " in page, hint in page) == (True, True)


def test_the_bond_waits_for_the_dispute_window(finished):
    tab = f"/dashboard/tasks/{finished.id}"
    page = text_of(finished.visitor.send_form("/dashboard/account", f"{tab}/recover"))
    assert "Nothing is free to recover yet" in page
    assert "Bond 14 tokens" in page
    assert finished.ledger.task(finished.id).bond == 14 * TOKEN


def test_naming_an_auditor(finished):
    tab, auditor = f"/dashboard/tasks/{finished.id}/auditors", KeyFile.for_new_auditor().auditor
    assert "auditor new" in error_beside(finished.visitor.send_form(tab, auditor="0x1"), "auditor")
    assert auditor.address in finished.visitor.send_form(tab, auditor=str(auditor)).text
    assert named_auditors(finished.ledger, finished.id) == [auditor]


def test_many_who_ask_to_verify_share_one_audit(platform, finished):
    audits, task = (app := create_app(platform.settings)).extensions["audits"], finished.id
    asked = app.extensions["backend"].task(task)

    def ask(_):
        audits.ask(asked)
        return audits.latest(task)

    with ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(ask, range(20))
    while not first.ended_at:
        sleep(0.05)
    assert all(run is first for run in [*others, ask(None)])
    assert (first.result.ok, first.result.rounds, first.result.full) == (True, 2, False)


@pytest.mark.parametrize(
    "path",
    ["tasks/999999", "tasks/1/rounds/999", "addresses/0x1", f"transactions/0x{'1' * 64}", "x"],
)
def test_what_is_missing_gets_a_page(anyone, path):
    page = anyone.get(f"/explorer/{path}")
    assert (page.status_code, "Error 404" in text_of(page)) == (404, True)
