"""A coordinator runs round 1 honestly and cheats in round 2. The audit must say where and how."""

from dataclasses import replace
from hashlib import sha256

import pytest

from fedsense.rules.checks import SUBSET, without_people
from fedsense.rules.evidence import Evidence
from fedsense.rules.integers import ONE
from fedsense.rules.v2.guard import ModelGuard
from fedsense.rules.verdicts import Reason
from fedsense.task.draft import reference_evaluator
from fedsense.task.reference import pack_reference
from fedsense.wire.cid import cid_of
from fedsense.wire.layout import DATA_SKETCH, PROBE
from fedsense.wire.messages import Conduct
from fedsense.wire.signatures import Signer
from fedsense_auditor import Check, audit
from fedsense_auditor.checks import NEED_THE_KEY
from fedsense_chain.abi import LEDGER
from fedsense_chain.conversions import settlement_for
from fedsense_chain.deploy import create
from fedsense_chain.ledger import Ledger
from fedsense_chain.sender import Sender
from tests.auditor.coordinator import Coordinator, caught, small_draft, submissions
from tests.chain.world import changed, one_unit_off
from tests.core.tasks import readings, reasons

CHEATS = {}


def caught_by(*checks):
    """A cheat returns the receipts that its victims would show, if it takes any to see it."""

    def register(cheat):
        CHEATS[cheat] = checks
        return cheat

    return register


def with_decision(report, **changes):
    decision = changed(report.outcome.decision, **changes)
    return changed(report, outcome=changed(report.outcome, decision=decision))


def with_verdict(report, change):
    """`change` gives new fields for the first accepted verdict."""
    verdicts = report.outcome.decision.verdicts
    victim = next(each for each in verdicts if each.accepted)
    new = changed(victim, **change(victim))
    return with_decision(report, verdicts=tuple(new if it is victim else it for it in verdicts))


def less_pay(verdict):
    return {"pay": (verdict.pay[0] - 1,)}


def with_measurement(change):
    def figures(measured):
        first = measured[0].measurement
        return [changed(measured[0], measurement=changed(first, **change(first))), *measured[1:]]

    return figures


@caught_by(Check.PROMISES)
def drops_the_last_update(c):
    receipts = c.collect()
    c.settle(c.judge(receipts[:-1]))
    return receipts[-1:]


@caught_by(Check.SIGNATURES)
def drops_an_update_from_the_middle(c):
    receipts = c.collect()
    c.settle(c.judge(receipts[:1] + receipts[2:]))


@caught_by(Check.SIGNATURES, Check.SETTLEMENT)
def forges_an_update(c):
    """The contract refuses a forged entry, so the forgery can only go into the report."""
    genuine = submissions(c.collect())
    forged = changed(genuine[-1], rows=1)
    honest = c.judge(c.issue(genuine[:-1]))
    c.settle(
        c.with_model(c.judge(c.issue([*genuine[:-1], forged])), c.after.model), on_chain=honest
    )


@caught_by(Check.SIGNATURES, Check.SETTLEMENT)
def replays_an_update_of_the_round_before(c):
    fresh = submissions(c.collect())[:-1]
    honest = c.judge(c.issue(fresh))
    c.settle(c.judge(c.issue([*fresh, c.reports[0].receipts[-1].submission])), on_chain=honest)


@caught_by(Check.SIGNATURES, Check.VERDICTS)
def counts_an_update_twice(c):
    given = submissions(c.collect())
    report = with_verdict(c.judge(c.issue(given)), lambda _: {"pay": (0,)})
    twice = next(each for each, _, pay in report.lines() if not pay).submission
    c.settle(changed(report, receipts=tuple(c.issue([*given, twice]))))


@caught_by(Check.VERDICTS)
def changes_a_weight(c):
    def heavier(verdict):
        return {"weights": {name: weight + 1 for name, weight in verdict.weights.items()}}

    c.settle(with_verdict(c.judge(c.collect()), heavier))


@caught_by(Check.VERDICTS, Check.PAYMENTS)
def changes_a_verdict(c):
    refused = {"reason": Reason.HARMFUL, "conduct": Conduct.BAD, "pay": (0,)}
    c.settle(with_verdict(c.judge(c.collect()), lambda _: refused))


@caught_by(Check.VERDICTS, Check.PAYMENTS)
def voids_a_good_round_to_save_its_pay(c):
    receipts = c.collect()
    report, base = c.judge(receipts), c.before.model
    unjudged = {"reason": Reason.VOID, "conduct": Conduct.NEUTRAL, "pay": (0,)}
    verdicts = tuple(changed(each, **unjudged) for each in report.outcome.decision.verdicts)
    c.settle(c.with_model(with_decision(report, void=True, verdicts=verdicts), base))


@caught_by(Check.VERDICTS)
def changes_what_the_rules_remember(c):
    report = c.judge(c.collect())
    public_state = report.outcome.decision.tallies
    c.settle(with_decision(report, tallies=public_state | {"links": {c.people[0].address: 0}}))


@caught_by(Check.PAYMENTS)
def pays_one_unit_less(c):
    c.settle(with_verdict(c.judge(c.collect()), less_pay))


@caught_by(Check.SETTLEMENT)
def pays_less_than_it_reports(c):
    report = c.judge(c.collect())
    c.settle(report, on_chain=with_verdict(report, less_pay))


@caught_by(Check.SETTLEMENT)
def blames_on_the_chain_whom_it_accepts_in_the_report(c):
    report = c.judge(c.collect())
    c.settle(report, on_chain=with_verdict(report, lambda _: {"conduct": Conduct.BAD}))


@caught_by(Check.REPUTATION)
def changes_a_reputation(c):
    who, operator = c.people[0].address, c.operator.address
    flattered = {who: {operator: Evidence(good=10**6, clock=1)}}
    c.roster = changed(c.roster, evidence=c.roster.evidence | flattered)
    c.run_round()


@caught_by(Check.REPUTATION)
def selects_by_an_old_reputation(c):
    c.roster = c.reports[0].roster
    c.run_round()


@caught_by(Check.SELECTION)
def leaves_out_somebody_in_good_standing(c):
    c.selected = c.selected[1:]
    c.run_round()


@caught_by(Check.SELECTION)
def pays_its_own_unselected_key(c):
    c.settle(c.judge(c.issue([*submissions(c.collect()), c.submit(Signer(b"\x01" * 32))])))


@caught_by(Check.REPORTS)
def breaks_the_chain_of_reports(c):
    c.previous = c.terms.spec
    c.run_round()


@caught_by(Check.REPORTS)
def writes_a_report_that_reads_two_ways(c):
    report = c.judge(c.collect())
    c.settle(report, content=b'{"selected":[],' + report.to_bytes()[1:])


@caught_by(Check.OBJECTS)
def withholds_its_report(c):
    report = c.judge(c.collect())
    c.store.add(c.after.model.content)
    c.world.relayer.settle(settlement_for(report, cid_of(report.to_bytes()), last=False))


@caught_by(Check.SETTLEMENT)
def publishes_another_model_than_it_answers_for(c):
    report = c.judge(c.collect())
    other = c.store.add(one_unit_off(c.after.model, "weights", 0).content)
    c.settle(changed(report, outcome=changed(report.outcome, model=other)))


@caught_by(Check.MEASUREMENTS)
def changes_an_exact_measurement_by_one(c):
    def nudged(measurement):
        return {"exact": {name: value + 1 for name, value in measurement.exact.items()}}

    c.settle(c.judge(c.collect(), figures=with_measurement(nudged)))


@caught_by(Check.MEASUREMENTS)
def changes_an_approximate_measurement_by_a_hundredth(c):
    def nudged(measurement):
        figures = measurement.approximate.items()
        return {"approximate": {name: value * 101 // 100 for name, value in figures}}

    c.settle(c.judge(c.collect(), figures=with_measurement(nudged)))


@caught_by(Check.MEASUREMENTS)
def calls_a_sound_update_unreadable(c):
    c.settle(c.judge(c.collect(), figures=with_measurement(lambda _: {"fault": Reason.UNREADABLE})))


@caught_by(Check.MEASUREMENTS)
def raises_the_worth_of_a_friend(c):
    c.settle(c.judge(c.collect(), worth=lambda worth: [worth[0] + 5000, *worth[1:]]))


@caught_by(Check.MEASUREMENTS)
def finds_a_slight_lead_within_the_sampling_error(c):
    def forged(worth):
        at = worth.index(0)
        return [*worth[:at], 200, *worth[at + 1 :]]

    c.settle(c.judge(c.collect(), worth=forged))


@caught_by(Check.MEASUREMENTS)
def boasts_of_a_better_score(c):
    report = c.judge(c.collect())
    c.settle(changed(report, outcome=changed(report.outcome, score=report.outcome.score + 20_000)))


@caught_by(Check.MEASUREMENTS)
def swaps_the_reference_data(c):
    c.reference = reference_evaluator(c.spec, pack_reference(readings(7).compact()))
    c.run_round()


@caught_by(Check.AGGREGATE)
def is_one_unit_off_in_one_coordinate(c):
    report = c.judge(c.collect())
    c.settle(c.with_model(report, one_unit_off(c.after.model, "weights", 500)))


def with_figures(exact=None, approximate=None):
    """These replace some of the first update's."""
    return with_measurement(lambda it: dict(it.with_figures(exact or {}, approximate or {})))


def settle_against_the_first(c, reason, figures):
    """The verdict follows from the forged figures, so only measuring again shows the cheat."""
    report = c.judge(c.collect(), figures=figures)
    assert report.outcome.decision.verdicts[0].reason == reason
    c.settle(report)


@caught_by(Check.MEASUREMENTS)
def finds_no_skill_in_real_data(c):
    forged = with_figures(approximate={"skill": 0, "fitted_skill": 0})
    settle_against_the_first(c, Reason.NO_SKILL, forged)


@caught_by(Check.MEASUREMENTS)
def finds_a_sound_update_harmful(c):
    settle_against_the_first(c, Reason.HARMFUL, with_figures(approximate={"harm": 100 * ONE}))


@caught_by(Check.MEASUREMENTS)
def calls_two_strangers_updates_the_same(c):
    report = c.judge(c.collect(), figures=with_figures({"same_update": 1}))
    assert Reason.DUPLICATE in reasons(report.outcome.decision)
    c.settle(report)


@caught_by(Check.MEASUREMENTS)
def pays_a_friend_twice_for_one_file(c):
    friend, second_key = c.people[:2]
    c.readings_of = lambda who: Coordinator.readings_of(friend if who is second_key else who)
    receipts = c.collect()
    assert Reason.DUPLICATE in reasons(c.judge(receipts).outcome.decision)

    def apart(measured):
        return [
            changed(it, measurement=it.measurement.with_exact({"same_data": at}))
            for at, it in enumerate(measured)
        ]

    c.settle(c.judge(receipts, figures=apart))


@caught_by(Check.VERDICTS)
def holds_false_evidence_against_somebody(c):
    report = c.judge(c.collect())
    public_state = report.outcome.decision.tallies
    screening = public_state["screening"] | {c.people[0].address: ONE}
    c.settle(with_decision(report, tallies=public_state | {"screening": screening}))


@caught_by(Check.MEASUREMENTS)
def holds_the_model_by_false_figures_of_its_subsets(c):
    def worse(measured):
        forged = {"subset_loss": 9 * ONE, "subset_error": 9 * ONE}
        return [changed(it, measurement=it.measurement.with_figures({}, forged)) for it in measured]

    c.settle(c.judge(c.collect(), figures=worse))
    assert c.reports[1].outcome.model == c.reports[0].outcome.model


@caught_by(Check.MEASUREMENTS)
def moves_an_update_to_another_subset(c):
    def moved(measurement):
        return {"exact": measurement.exact | {SUBSET: int(not measurement.exact[SUBSET])}}

    c.settle(c.judge(c.collect(), figures=with_measurement(moved)))


class HoldingGuard(ModelGuard):
    def judge(self, updates, method_state):
        return [it._replace(counts=False) for it in super().judge(updates, method_state)]


@caught_by(Check.VERDICTS, Check.AGGREGATE)
def holds_the_model_against_the_guards_true_figures(c):
    checks = [HoldingGuard() if it.name == "guard" else it for it in c.methods.filter.checks]
    c.methods = replace(c.methods, filter=replace(c.methods.filter, checks=checks))
    c.run_round()


@caught_by(Check.MEASUREMENTS)
def makes_the_filter_forget_somebody(c):
    """The figures are true, and the report's hash is that of the state which it seals."""
    report = c.judge(c.collect())
    c.after = replace(c.after, private=without_people(c.after.private, [c.people[0].address]))
    outcome = changed(report.outcome, histories=sha256(c.after.packed_private).hexdigest())
    sealed = c.store.add(c.after.sealed_private(c.key.public_key))
    c.settle(changed(report, outcome=outcome, sealed_histories=sealed))


@caught_by(Check.MEASUREMENTS)
def seals_another_private_state_than_it_answers_for(c):
    report = c.judge(c.collect())
    c.settle(changed(report, sealed_histories=c.reports[0].sealed_histories))


@caught_by(Check.VERDICTS)
def gives_weight_to_a_probe(c):
    c.settle(with_verdict(c.judge(c.collect()), lambda it: {"weights": it.weights | {PROBE: 1}}))


@caught_by(Check.AGGREGATE)
def publishes_part_of_a_data_sketch_in_the_model(c):
    report = c.judge(c.collect())
    c.settle(c.with_model(report, one_unit_off(c.after.model, DATA_SKETCH, 0)))


@pytest.mark.parametrize("cheat", CHEATS, ids=lambda cheat: cheat.__name__)
def test_a_cheat_is_caught_in_its_round(coordinator, cheat):
    shown = cheat(coordinator) or ()
    expected = {(check.label, 2) for check in CHEATS[cheat]}
    needs_key = any(check in NEED_THE_KEY for check in CHEATS[cheat])

    result = coordinator.audit(full=needs_key, receipts=shown)

    assert not result.ok
    assert expected <= caught(result) if len(expected) > 1 else expected == caught(result)
    assert {finding.round for finding in result.findings} == {2}
    failed = {check.name for check in result.checks if check.outcome == "fail"}
    assert failed == {finding.check for finding in result.findings}


def test_a_forged_figure_that_breaks_the_rules_is_named(coordinator):
    def without_figures(verdict):
        return {"measurement": changed(verdict.measurement, approximate={})}

    coordinator.settle(with_verdict(coordinator.judge(coordinator.collect()), without_figures))

    result = coordinator.audit()

    assert caught(result) == {("verdicts", 2), ("measurements", 2), ("aggregate", 2)}
    assert any("is recorded as None, and measures" in it.message for it in result.findings)


@pytest.mark.parametrize("defence", ["roni", "accuracy-reputation"])
def test_an_error_rate_may_be_one_example_off_and_no_more(world, store, defence):
    c = Coordinator(world, store, small_draft(defence={"name": defence}))
    for examples in (1, 2):
        step = examples * 10**6 // len(c.reference.examples)

        def nudged(measurement, step=step):
            return {
                "approximate": {name: it + step for name, it in measurement.approximate.items()}
            }

        c.settle(c.judge(c.collect(), figures=with_measurement(nudged)))

    assert caught(c.audit()) == {("measurements", 2)}


def test_terms_that_escape_the_sum_challenge_are_caught(world, store, draft):
    result = Coordinator(world, store, draft, linear=False).audit()

    assert caught(result) == {("terms", None)}


def test_a_rewritten_chain_is_caught_by_an_earlier_head(coordinator):
    rpc, before = coordinator.ledger.rpc, dict(vars(coordinator))
    snapshot = rpc.call("evm_snapshot")
    coordinator.run_round()
    seen = coordinator.audit(full=False).heads
    rpc.call("evm_revert", snapshot)
    assert caught(coordinator.audit(full=False, seen=seen)) == {("history", 2)}

    vars(coordinator).update(before)
    coordinator.settle(coordinator.judge(coordinator.collect()[:-1]))

    assert coordinator.audit(full=False).ok
    assert caught(coordinator.audit(full=False, seen=seen)) == {("history", 2)}


def test_another_contract_is_not_believed(world, store):
    other_creation = LEDGER.creation(world.ledger.token) + b"\0"
    lookalike = Ledger(world.url, create(Sender(world.ledger.rpc, world.funded()), other_creation))
    assert lookalike.code_is_ours()

    for ledger in (Ledger(world.url, world.ledger.token), lookalike):
        result = audit(ledger, store, 1)

        assert caught(result) == {("contract", None)}
        assert {check.outcome for check in result.checks[1:]} == {"skipped"}


def test_every_check_has_a_cheat():
    elsewhere = {Check.CONTRACT, Check.HISTORY, Check.TERMS}
    assert {check for checks in CHEATS.values() for check in checks} | elsewhere == set(Check)
