"""What the contract refuses of a coordinator, an operator and a relayer of claims."""

import pytest

from fedsense.wire import signatures
from fedsense.wire.messages import Conduct
from fedsense_chain.errors import RevertError
from fedsense_chain.pages import PAGE, pack_pages, terms_hash
from tests.chain.world import (
    BOND,
    REWARD,
    Task,
    any_cid,
    changed,
    one_unit_off,
    people,
    refused,
)


def test_only_the_coordinator_settles_and_only_the_open_round(world, task):
    settlement = task.draft([], void=True)
    with refused("TasksNotCoordinator"):
        world.stranger.settle(settlement)
    with refused("RoundsNotOpen"):
        world.relayer.settle(changed(settlement, round=2))


def test_no_submission_works_for_another_round_task_model_contract_or_chain(world, task):
    honest, author = people(2)
    for elsewhere in [
        task.submit(author, round=2),
        task.submit(author, task=task.id + 1),
        task.submit(author, base_root="00" * 32),
        task.submit(author, changed(world.domain, contract=world.ledger.token)),
        task.submit(author, changed(world.domain, chain_id=1)),
        changed(task.submit(author), author=honest.address),
        changed(task.submit(author), author="0x" + "00" * 20, signature="00" * 65),
    ]:
        with pytest.raises(RevertError, match="entry 1 is not signed by its author"):
            task.settle(task.accepted([task.submit(honest), elsewhere]))
    assert task.state.round == 1


def test_a_round_keeps_to_its_terms(world):
    task = Task(world, min_updates=2)
    first, second = task.accepted([task.submit(each) for each in people(2)])
    with refused("RoundsOverpaid"):
        task.settle([changed(first, pay=REWARD), changed(second, pay=1)])
    with refused("RoundsTooFewUpdates"):
        task.settle([first])
    with refused("RoundsBadPage"):
        task.settle([changed(each, weights=(1, 2, 3)) for each in (first, second)])
    with refused("RoundsInvalidEntry"):
        task.settle([first, changed(second, conduct=3)])
    assert task.settle([changed(first, pay=REWARD), changed(second, pay=0)]).event.paid == REWARD


def test_a_void_round_changes_nothing(task):
    entry = task.unjudged(task.submit(people(1)[0]))
    for judged in (changed(entry, pay=1), changed(entry, conduct=Conduct.BAD)):
        with refused("EntriesVoidRoundJudged"):
            task.settle([judged], void=True)
    with refused("RoundsVoidChangesModel"):
        task.settle([entry], one_unit_off(task.models[0], "buffers", 0), void=True)


def test_pages_come_whole_in_order_and_share_one_budget(world, task):
    entries = task.accepted([task.submit(each) for each in people(PAGE + 1)])
    settlement = task.draft(entries)
    full, rest = pack_pages(entries)

    def finish(first, page, **flags):
        outcome = changed(settlement.outcome, **flags)
        world.relayer.transact("settle", task.id, 1, first, page, outcome, gas=6_000_000)

    with refused("RoundsBadPage"):
        task.begin_split(changed(settlement, entries=entries[:1]))
    with refused("RoundsBadPage"):
        finish(0, full + rest)
    task.begin_split(settlement)
    with refused("RoundsOutOfOrder"):
        task.begin_split(settlement)
    with refused("RoundsOutOfOrder"):
        finish(PAGE, rest, void=True)
    with refused("RoundsBadPage"):
        finish(PAGE, b"")
    with refused("RoundsOverpaid"):
        finish(PAGE, pack_pages([changed(entries[-1], pay=REWARD // 2)])[0])


def test_only_the_operator_spends_its_tokens_and_each_signature_once(world, task):
    relayer, domain, operator, (thief,) = world.relayer, world.domain, task.operator, people(1)
    relayer.mint(operator.address, 10 * REWARD)
    signed = signatures.sign_publication(operator, domain, terms_hash=terms_hash(task.terms))
    with refused("TasksAlreadyPublished"):
        relayer.transact("publish", task.terms, signed)
    with refused("WrongSigner"):
        relayer.transact("publish", changed(task.terms, spec=any_cid()), signed)
    with refused("TasksNotCoordinator"):
        world.stranger.publish(operator, changed(task.terms, spec=any_cid()))
    with refused("TasksBadBond"):
        relayer.publish(operator, changed(task.terms, spec=any_cid(), bond=BOND - 1))
    with refused("TasksBadTerms"):
        relayer.publish(operator, changed(task.terms, spec=any_cid(), window=1))
    with refused("WrongSigner"):
        relayer.grant_auditor(
            thief, task.id, auditor=thief.address, public_key="00" * 32, sealed_key=b""
        )

    signed = signatures.sign_top_up(operator, domain, task=task.id, rounds=4)
    with refused("WrongSigner"):
        relayer.transact("topUp", task.id, 5, signed)
    relayer.transact("topUp", task.id, 4, signed)
    with refused("TasksNoMoreRounds"):
        relayer.transact("topUp", task.id, 4, signed)


def test_a_relayed_claim_pays_only_where_signed_and_only_once(world, task):
    earner, thief = people(2)
    task.run_round([earner])
    order = {"payout": earner.address, "operators": [task.operator.address], "nonce": 0}
    claim = signatures.sign_claim(earner, world.domain, **order)
    for forged in [
        changed(claim, payout=thief.address),
        changed(signatures.sign_claim(thief, world.domain, **order), earner=earner.address),
        signatures.sign_claim(earner, changed(world.domain, chain_id=1), **order),
    ]:
        assert not signatures.claim_is_signed(world.domain, forged)
        with refused("WrongSigner"):
            world.stranger.claim(forged)
    with refused("AccountsBadPayout"):
        world.claim(earner, claim.operators, payout=world.ledger.address)

    assert signatures.claim_is_signed(world.domain, claim)
    assert world.stranger.claim(claim) == REWARD // 2
    task.run_round([earner])
    with refused("WrongSigner"):
        world.stranger.claim(claim)


def test_only_the_deployer_mints(world):
    with refused("OwnableUnauthorizedAccount"):
        world.stranger.mint(world.stranger.address, 1)
