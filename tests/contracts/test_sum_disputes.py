"""A named auditor's challenge of a round's sum."""

import pytest

from fedsense.wire.layout import chunks
from fedsense.wire.signatures import sign_challenge
from fedsense_chain import challenge_answer, disputes
from fedsense_chain.challenge_answer import Addends, ChallengeAnswer, Opening
from fedsense_chain.pages import PAGE, pack_pages, page_proof
from fedsense_chain.records import ChallengeKey, Fault, Status
from tests.chain.world import (
    BOND,
    BURN,
    REWARD,
    SIZES,
    WINDOW,
    Task,
    changed,
    one_unit_off,
    people,
    refused,
)


def settle_one_unit_off(task, **flags):
    """The wrong coordinate is in chunk 1."""
    entries = task.accepted([task.submit(each) for each in people(2)])
    return task.settle(entries, one_unit_off(task.summed(entries), "weights", 31), **flags)


@pytest.mark.parametrize("chunk", range(len(chunks(SIZES))))
def test_an_honest_coordinator_answers_for_any_chunk(world, task, chunk):
    auditor = task.auditor()
    task.run_round(people(3))
    before = task.earned(world.coordinator)
    challenge = task.challenge(auditor, chunk=chunk)
    task.answer(challenge)

    assert task.earned(world.coordinator) - before == challenge.deposit == REWARD
    assert (task.state.status, task.state.bond) == (Status.RUNNING, BOND)
    with refused("SumsNoChallenge"):
        disputes.prove_wrong_sum(world.stranger, challenge)
    world.relayer.mint(auditor.address, REWARD)
    with refused("SumsAlreadyChallenged"):
        task.challenge(auditor)


def test_an_update_that_does_not_match_its_root_cannot_spoil_the_answer(task):
    honest, liar = people(2)
    garbage = task.unjudged(task.submit(liar, update_root="ff" * 32))
    task.settle([garbage, *task.accepted([task.submit(honest)])])
    assert task.answer(task.challenge(task.auditor())).round == 1


def test_an_answer_spans_pages_and_outlasts_a_split_settlement(task):
    auditor = task.auditor()
    entries = [task.unjudged(task.submit(each)) for each in people(PAGE - 1)]
    task.settle(entries + task.accepted([task.submit(each) for each in people(3)]))
    task.begin_split(task.draft([task.unjudged(task.submit(each)) for each in people(PAGE)]))
    assert task.answer(task.challenge(auditor)).auditor == auditor.address


def test_one_unit_off_costs_the_bond(world, task):
    auditor, stranger = task.auditor(), world.stranger
    settle_one_unit_off(task, last=True)
    world.wait(WINDOW // 2)
    challenge = task.challenge(auditor)
    with refused("SumsWrong"):
        task.answer(challenge)
    assert world.ledger.block_number() == challenge.block

    world.wait(WINDOW // 2 + 1)
    with refused("SumsNotOverdue"):
        disputes.prove_wrong_sum(stranger, challenge)
    assert stranger.refund(task.id).bond == 0

    world.wait()
    burned = world.ledger.balance(BURN)
    fault = disputes.prove_wrong_sum(stranger, challenge)
    assert (fault.fault, fault.slashed) == (Fault.WRONG_SUM, BOND)
    assert world.claim(auditor, [task.operator.address]) == REWARD + BOND // 10
    world.wait()
    disputes.burn_unowed(stranger, task.id)
    assert world.ledger.balance(BURN) - burned == BOND * 9 // 10


def test_a_cheat_cannot_bend_its_answer(world, task):
    auditor = task.auditor()
    record = settle_one_unit_off(task).event.record
    challenge = task.challenge(auditor)
    entries, span = task.settlement.entries, slice(0, 32)
    updates = [task.load_update(entry) for entry in entries]
    openings = [
        Opening(
            each.chunk_salt(1) + each.sections["weights"].values[span].tobytes(), each.tree.proof(1)
        )
        for each in updates
    ]
    addends = Addends(1, 0, 2, page_proof(pack_pages(entries), 0), openings)
    old, new = (
        Opening(b"\x01" + each.sections["weights"][span].tobytes(), each.tree.proof(1))
        for each in task.models
    )
    before, after = (each.sections["weights"][span].astype(int) for each in task.models)
    zeros, convenient = [0] * 32, ((after - before) << 22).tolist()

    def add(sums, relayer=world.relayer, **fields):
        relayer.transact("addToSum", challenge, record, sums, addends._replace(**fields))

    def uphold(sums, old=old):
        world.relayer.transact("upholdSum", challenge, record, sums, old, new)

    with refused("TasksNotCoordinator"):
        add(zeros, world.stranger)
    with refused("SumsOutOfOrder"):
        add(convenient)
    with refused("SumsOutOfOrder"):
        add(zeros, first=1, openings=openings[1:])
    with refused("SumsBadOpening"):
        add(zeros, openings=openings[::-1])
    with refused("WeightedSumWrongLength"):
        add(zeros[:31])
    with refused("SumsOutOfOrder"):
        uphold(convenient)
    add(zeros)
    with refused("SumsOutOfOrder"):
        uphold(convenient)
    with refused("SumsBadOpening"):
        uphold(zeros, old=new)
    values = [each.sections["weights"].values[span].astype(int) for each in updates]
    with refused("SumsWrong"):
        uphold(sum(it.weights[1] * v for it, v in zip(entries, values, strict=True)).tolist())


def test_an_answer_cut_short_goes_on_from_the_contracts_progress(world, task, monkeypatch):
    monkeypatch.setattr(challenge_answer, "_OPENING_GAS", 5_000_000)
    task.run_round(people(3))
    challenge, settled = task.challenge(task.auditor()), world.ledger.round(task.id, 1)
    steps = ChallengeAnswer(challenge, 1, settled, task.models, task.load_update).steps(
        world.relayer
    )
    while world.ledger.challenge(task.id, 1, challenge.auditor).summed < 2:
        next(steps)

    block = world.ledger.block_number()
    assert task.answer(challenge).block == block + 2


def test_what_cannot_be_answered_cannot_be_challenged(world, task):
    auditor, outsider = task.auditor(), Task(world).auditor()
    record = task.run_round(people(1)).event.record
    task.settle([], void=True)
    with refused("SumsNotAuditor"):
        task.challenge(outsider)
    with refused("SumsNothingToChallenge"):
        task.challenge(auditor, chunk=task.terms.chunks)
    with refused("SumsNothingToChallenge"):
        task.challenge(auditor, round=2)
    key = ChallengeKey(task=task.id, round=2, auditor=auditor.address)
    signature = sign_challenge(auditor, world.domain, task=task.id, round=2, chunk=0)
    with refused("RoundsUnknownRecord"):
        world.stranger.transact("challengeSum", key, 0, record, signature)
    with refused("WrongSigner"):
        world.stranger.transact("challengeSum", changed(key, round=1), 0, record, signature)
    world.wait()
    task.stop()
    with refused("FaultsWindowClosed"):
        task.challenge(auditor)

    median = Task(world, linear=False)
    settle_one_unit_off(median)
    with refused("SumsNothingToChallenge"):
        median.challenge(median.auditor())
