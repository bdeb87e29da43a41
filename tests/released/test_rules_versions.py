"""A task's `rules_version` chooses its rules."""

import json

import pytest

from fedsense.rules.payout.equal import Equal
from fedsense.spec.published import Spec
from fedsense.spec.task_file import read_task_file
from fedsense.spec.versions import RULES_VERSIONS, NewerVersionError, newest_rules
from fedsense.wire.amounts import TOKEN
from fedsense_auditor import export_bundle
from fedsense_lab.demo import write_demo
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.simulation import simulate_rounds
from fedsense_platform.backend import Backend
from fedsense_platform.rounds.lifecycle import advance
from tests.platform.steps import complete_round, full_audit, joined_task
from tests.released import stored

NEXT = newest_rules() + 1
EQUAL = {"payout": {"name": "equal"}}


class OneTokenEach(Equal):
    def assured(self, terms):
        return [TOKEN]

    def pay(self, context, public_state):
        return [TOKEN] * len(context.payees)


@pytest.fixture
def upgrade(monkeypatch):
    changes = {"payout": {"equal": f"{__name__}:OneTokenEach"}}
    return lambda: monkeypatch.setitem(RULES_VERSIONS, NEXT, changes)


@pytest.fixture(scope="module")
def backend(new_backend):
    return new_backend()


def first_pay(backend, task):
    return {entry.pay for entry in backend.ledger.round(task.id, 1).settlement.entries}


def test_a_new_version_changes_new_tasks_and_leaves_the_others_alone(backend, upgrade):
    old, old_participants = joined_task(backend, **EQUAL)
    upgrade()
    backend = Backend(backend.settings)
    new, new_participants = joined_task(backend, **EQUAL)

    complete_round(backend, old, old_participants)
    complete_round(backend, new, new_participants)

    assert [backend.spec(task.id).rules_version for task in (old, new)] == [NEXT - 1, NEXT]
    assert (first_pay(backend, old), first_pay(backend, new)) == ({100 * TOKEN // 3}, {TOKEN})
    assert full_audit(backend, old).ok
    assert full_audit(backend, new).ok
    assert stored.full_audit("none-equal-stopping").ok


def test_a_simulation_runs_the_newest_version(upgrade, tmp_path):
    upgrade()
    changes = ["fleet.size=4", "fleet.attackers=[]", "train.steps=2", 'payout.name="equal"']
    fleet = assemble_fleet(read_task_file(write_demo(tmp_path), changes))

    record, _ = next(simulate_rounds(fleet))

    assert {verdict.pay for verdict in record.decision.verdicts if verdict.accepted} == {(TOKEN,)}


def test_an_older_fedsense_neither_runs_nor_judges_a_newer_task(
    backend, upgrade, monkeypatch, cli, tmp_path
):
    upgrade()
    (task, participants), (waiting, _) = (
        joined_task(backend, **EQUAL),
        joined_task(backend, **EQUAL),
    )
    complete_round(backend, task, participants)
    export_bundle(tmp_path / "task.zip", backend.ledger, backend.ipfs, task.id)
    monkeypatch.undo()

    advance(Backend(backend.settings), waiting.id)
    done = cli("audit", "--bundle", tmp_path / "task.zip", "--json")

    assert "needs a newer fedsense" in backend.task(waiting.id).note
    assert done.status == 3
    assert done.json["error"].startswith("could not check: this task needs a newer fedsense")


@pytest.mark.parametrize("newer", [{"rules_version": NEXT}, {"format": 3}])
def test_the_version_is_named_whatever_else_a_newer_spec_holds(newer):
    content = json.dumps({"a_new_field": 1, "settings": [], **newer}).encode()

    with pytest.raises(NewerVersionError, match=r"^this task needs a newer fedsense: [^;]*$"):
        Spec.parse(content)
