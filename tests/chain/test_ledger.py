"""The main path: publish, settle, read back, claim and refund."""

import pytest

from fedsense.errors import BadInputError, UnreachableError
from fedsense.rules.evidence import Evidence
from fedsense.rules.reputation import opinion
from fedsense.wire.messages import Conduct
from fedsense.wire.signatures import Signer
from fedsense_chain import events
from fedsense_chain.errors import ConflictError, RevertError
from fedsense_chain.ledger import Ledger
from fedsense_chain.pages import PAGE, head_of
from fedsense_chain.records import Status
from tests.chain.world import BOND, REWARD, Task, any_cid, changed, people


def test_events_rebuild_the_settlements_and_the_head(world, task):
    authors, settlements = people(3), []
    task.run_round(authors)
    settlements.append(task.settlement)
    task.settle([task.unjudged(task.submit(authors[0]))], void=True)
    settlements.append(task.settlement)
    task.run_round(authors[1:], last=True)
    settlements.append(task.settlement)

    assert [each.settlement for each in world.ledger.rounds(task.id)] == settlements
    assert world.ledger.publication(task.id).terms == task.terms
    state = task.state
    assert (state.status, state.round, state.completed) == (Status.FINISHED, 4, 2)
    assert head_of(world.domain, task.id, task.terms, settlements) == state.head
    assert head_of(world.domain, task.id, task.terms, settlements[:-1]) != state.head


def test_earnings_and_refunds_add_up_to_the_escrow(world, task):
    ledger, operator, authors = world.ledger, task.operator.address, people(3)
    task.run_round(authors)
    assert world.relayer.refund(task.id) is None
    task.run_round(authors, last=True)
    payout = Signer.generate().address

    assert world.claim(authors[0], [operator], payout) == ledger.balance(payout) == REWARD // 2
    assert world.stranger.refund(task.id).bond == 0
    unclaimed = sum(ledger.earnings(each.address, [operator]).unclaimed for each in authors)
    assert ledger.balance(payout) + unclaimed + ledger.balance(operator) == task.terms.escrow
    assert world.stranger.refund(task.id) is None


def test_the_bond_returns_at_the_first_try_on_an_idle_chain(world, task):
    # ganache#3528
    task.stop()
    world.stranger.refund(task.id)
    world.wait()
    assert world.stranger.refund(task.id).bond == BOND


def test_one_claim_covers_several_operators(world, task):
    other, (author,) = Task(world), people(1)
    task.run_round([author])
    other.run_round([author])
    operators = [task.operator.address, other.operator.address]

    assert world.claim(author, operators * 2) == REWARD
    earnings = world.ledger.earnings(author.address, operators)
    assert (earnings.earned, earnings.unclaimed) == (REWARD, 0)
    with pytest.raises(RevertError, match="nothing to claim"):
        world.claim(author, operators)


def test_evidence_is_read_at_a_block_and_fades_for_absentees(world, task):
    operator, (good, bad, unknown) = task.operator.address, people(3)
    addresses = [good.address, bad.address, unknown.address]
    first, second = task.accepted([task.submit(good), task.submit(bad)])
    block = task.settle([first, changed(second, conduct=Conduct.BAD)]).event.block
    task.settle([], void=True)
    task.run_round([good])

    then = [Evidence().after(each, 1) for each in (Conduct.GOOD, Conduct.BAD, Conduct.NEUTRAL)]
    now = [then[0].after(Conduct.GOOD, 2), then[1].at(2), Evidence(clock=2)]
    assert list(world.ledger.evidence([operator], addresses, block)[operator].values()) == then
    assert list(world.ledger.evidence([operator], addresses)[operator].values()) == now
    for address, evidence in zip(addresses, now, strict=True):
        expected = opinion(evidence.good, evidence.bad)
        assert world.ledger.view("opinion", operator, address) == [*expected, expected.score]


def test_a_task_with_all_rounds_used_is_topped_up_or_stopped(world):
    task, authors = Task(world, rounds=1), people(1)
    task.run_round(authors)
    with pytest.raises(RevertError, match="all 1 rounds are used"):
        task.run_round(authors)
    with pytest.raises(BadInputError, match="has 0 tokens, and needs 100"):
        world.relayer.top_up(task.operator, task.id, 2)

    world.relayer.mint(task.operator.address, 2 * REWARD)
    world.relayer.top_up(task.operator, task.id, 2)
    world.relayer.top_up(task.operator, task.id, 2)
    assert world.ledger.balance(task.operator.address) == REWARD
    task.run_round(authors)
    task.stop()
    assert task.state.status == Status.FINISHED


def test_publishing_and_granting_are_safe_to_repeat(world, task):
    assert world.relayer.publish(task.operator, task.terms) == task.published
    with pytest.raises(ConflictError, match="on other terms"):
        world.relayer.publish(task.operator, changed(task.terms, rounds=9))

    grant = {"auditor": people(1)[0].address, "public_key": "cd" * 32, "sealed_key": b"sealed"}
    granted = world.relayer.grant_auditor(task.operator, task.id, **grant)
    assert world.relayer.grant_auditor(task.operator, task.id, **grant) == granted
    assert world.ledger.events(events.AuditorGranted, task=task.id) == [granted]
    assert bytes.fromhex(granted.sealed_key) == b"sealed"


def test_a_repeated_settlement_pays_once(world, task):
    (author,) = people(1)
    settled = task.run_round([author], last=True)
    assert world.relayer.settle(task.settlement) == settled
    assert task.earned(author) == REWARD // 2

    outcome = changed(task.settlement.outcome, report=any_cid())
    with pytest.raises(ConflictError, match="already settled differently"):
        world.relayer.settle(changed(task.settlement, outcome=outcome))


def test_a_split_settlement_resumes_after_a_crash(world, task):
    authors = people(PAGE + 2)
    settlement = task.draft(task.accepted([task.submit(each) for each in authors]))
    first = task.begin_split(settlement)
    assert world.ledger.rounds(task.id) == []
    with pytest.raises(ConflictError, match="partly settled"):
        world.relayer.settle(changed(settlement, entries=settlement.entries[1:]))

    settled = world.relayer.settle(settlement)
    assert settled.gas_used > first.gas_used
    assert world.ledger.round(task.id, 1).settlement == settlement
    held = world.ledger.accounts(task.operator.address, [each.address for each in authors])
    assert {account.earned for account in held.values()} == {settlement.entries[0].pay}
    assert settled.event.paid == task.terms.escrow - task.state.escrow
    assert head_of(world.domain, task.id, task.terms, [settlement]) == task.state.head


def test_only_our_code_passes_the_code_check(world):
    assert world.ledger.code_is_ours()
    assert not Ledger(world.url, world.ledger.token).code_is_ours()


def test_wrong_names_get_clear_messages(world, closed_port):
    for number in (0, 10**6, 2**40):
        with pytest.raises(BadInputError, match=f"no task {number}"):
            world.ledger.task(number)
    with pytest.raises(BadInputError, match="no fedsense contract"):
        Ledger(world.url, people(1)[0].address).task(1)
    with pytest.raises(UnreachableError, match="out of reach") as raised:
        Ledger(f"http://127.0.0.1:{closed_port}/secret", world.ledger.address).task(1)
    assert "secret" not in str(raised.value)
