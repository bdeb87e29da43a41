"""A coordinator who cheats on times, declarations, cells or what the rules remember."""

import pytest

from fedsense.round.select import select_participants
from fedsense.round.unjudged import unjudged
from fedsense.rules.participation import Timing
from fedsense.rules.selection.cells import cell_at
from fedsense.task.declarations import Bid, declare, with_declarations
from fedsense.wire.declarations import Declaration
from fedsense_auditor import Check
from tests.auditor.coordinator import PEOPLE, Coordinator, caught, small_draft
from tests.chain.world import changed

BIDS = [
    Bid(cell=f"{cell_at(57 + at // 3, -2, 6):x}", cost=10.0 * at, watts=at, item=3)
    for at in range(len(PEOPLE))
]
VICTIM = PEOPLE[1].address


class Declaring(Coordinator):
    def _open(self, online=PEOPLE):
        super()._open(online)
        scope = (self.world.domain, self.task, self.spec.task_key)
        declared = {
            signer.address: declare(self.methods, bid, signer, *scope)
            for signer, bid in zip(PEOPLE, BIDS, strict=True)
        }
        given = (self.methods, self.roster, declared, self.before.public)
        if self.methods.asks:
            self.roster = with_declarations(*given, task=self.task, number=self.round, key=self.key)
        self.select()

    def select(self, **changes):
        self.roster = changed(self.roster, **changes)
        self.selected = select_participants(
            self.methods, self.round, self.roster, self.before.public
        )


def forge_a_declaration(coordinator):
    declared = coordinator.roster.declarations
    forged = changed(declared[VICTIM], declaration=Declaration(cost=1))
    coordinator.select(declarations=declared | {VICTIM: forged})
    coordinator.run_round()


def drop_a_declaration(coordinator):
    declared = coordinator.roster.declarations
    coordinator.select(declarations={who: it for who, it in declared.items() if who != VICTIM})
    coordinator.run_round()


def give_all_the_bonus_to_a_friend(coordinator):
    coordinator.select(marks={VICTIM: 1})
    coordinator.run_round()


def forget(method):
    def forget_its_state(coordinator):
        coordinator.before.public.pop(method)
        coordinator.run_round()

    return forget_its_state


def go_by_other_times_than_the_record(coordinator):
    coordinator.timing = Timing(train_ms=500_000)
    report = coordinator.judge(coordinator.collect())
    coordinator.settle(changed(report, timings=dict.fromkeys(report.timings, Coordinator.timing)))


def leave_out_a_quick_device(coordinator):
    coordinator.selected.remove(VICTIM)
    coordinator.run_round()


def say_that_the_rules_failed(coordinator, last=True, keeps_the_model=True, pays=True):
    report = coordinator.judge(coordinator.collect())
    due = unjudged(coordinator.spec, coordinator.before.public, report.uploads.submissions)
    unpaid = changed(due, verdicts=tuple(changed(each, pay=(0,)) for each in due.verdicts))
    outcome = changed(report.outcome, decision=due if pays else unpaid)
    report = changed(report, outcome=outcome, failure="KeyError")
    model = coordinator.before.model if keeps_the_model else coordinator.after.model
    coordinator.settle(coordinator.with_model(report, model), last=last)


FLI, MENU = {"payout": {"name": "fli", "cost_cap": 40}}, {"payout": {"name": "menu"}}
FEDCS, COVERAGE = {"selection": {"name": "fedcs"}}, {"selection": {"name": "coverage"}}
LEARNED = {"payout": {"name": "learned", "energy_cap": 1}}


@pytest.mark.parametrize(
    ("methods", "cheat", "checks"),
    [
        (FLI, forge_a_declaration, [Check.SELECTION]),
        (MENU, drop_a_declaration, [Check.SELECTION]),
        (COVERAGE, give_all_the_bonus_to_a_friend, [Check.MEASUREMENTS]),
        (FLI, forget("regret"), [Check.VERDICTS, Check.PAYMENTS]),
        (LEARNED, forget("bought"), [Check.VERDICTS, Check.PAYMENTS]),
        (MENU, go_by_other_times_than_the_record, [Check.PAYMENTS]),
        (FEDCS, go_by_other_times_than_the_record, [Check.VERDICTS]),
        (FEDCS, leave_out_a_quick_device, [Check.SELECTION]),
    ],
)
def test_the_audit_passes_the_honest_round_and_finds_the_cheat(
    world, store, methods, cheat, checks
):
    coordinator = Declaring(world, store, small_draft(defence={"name": "none"}, **methods))
    coordinator.run_round()
    assert coordinator.earned(VICTIM) > 0
    cheat(coordinator)
    assert caught(coordinator.audit()) == {(check.label, 2) for check in checks}


@pytest.mark.parametrize(
    ("also", "check"),
    [
        ({"last": False}, Check.SETTLEMENT),
        ({"keeps_the_model": False}, Check.SETTLEMENT),
        ({"pays": False}, Check.PAYMENTS),
    ],
)
def test_saying_that_the_rules_failed_excuses_nothing_else(world, store, also, check):
    coordinator = Coordinator(world, store, small_draft(defence={"name": "none"}))
    say_that_the_rules_failed(coordinator, **also)
    assert caught(coordinator.audit(full=False)) == {(check.label, 1)}


def test_a_declaration_that_was_replaced_cannot_come_back(world, store):
    coordinator = Declaring(world, store, small_draft(defence={"name": "none"}, **FLI))
    older = coordinator.roster.declarations
    scope = (world.domain, coordinator.task, coordinator.spec.task_key)
    newer = declare(coordinator.methods, Bid(cost=35, serial=1), PEOPLE[1], *scope)
    for declared in (older, older | {VICTIM: newer}, older):
        coordinator.select(declarations=declared)
        coordinator.run_round()
    assert caught(coordinator.audit(full=False)) == {(Check.SELECTION.label, 3)}
