"""What each call costs. `pytest -s` prints the figures."""

import pytest

from fedsense_chain import disputes
from fedsense_chain.events import AuditorGranted, Claimed, ToppedUp
from tests.chain.world import REWARD, Task, one_unit_off, people

THREE_SECTIONS = {"buffers": 5, "counters": 1, "weights": 70}
# With 30 entries in a round, and 32 coordinates in a chunk.
MOST_GAS = {
    "publish": 280_000,
    "topUp": 70_000,
    "grantAuditor": 70_000,
    "settle, void and empty": 100_000,
    "claim": 110_000,
    "challengeSum": 120_000,
    "addToSum": 560_000,
    "upholdSum": 130_000,
    "proveWrongSum": 90_000,
    "proveOmission": 250_000,
    "giveNotice": 50_000,
    "presentUnsettled": 90_000,
    "compensate": 60_000,
    "refund": 80_000,
}


@pytest.mark.parametrize(("count", "most"), [(30, 20_000), (100, 15_000), (300, 15_000)])
def test_gas_for_each_participant_and_round(world, count, most):
    task, authors = Task(world, sizes=THREE_SECTIONS), people(count)
    first = task.run_round(authors).gas_used // count
    later = task.run_round(authors).gas_used // count
    print(f"\n{count} participants: {first:,} each in their first round, then {later:,}")
    assert later <= most
    assert first <= most + 20_000


def test_gas_for_every_other_call(world, task):
    ledger, relayer, stranger = world.ledger, world.relayer, world.stranger
    authors, auditor, second_auditor = people(30), task.auditor(), task.auditor()
    relayer.mint(task.operator.address, REWARD)
    relayer.top_up(task.operator, task.id, 4)
    task.run_round(authors)
    void = task.settle([], void=True).event
    world.claim(authors[0], [task.operator.address])
    challenge = task.challenge(auditor)
    upheld = task.answer(challenge)
    added = ledger.rpc.call("eth_getBlockByNumber", hex(upheld.block - 1), False)["transactions"][0]

    *receipts, dropped = task.receipts(authors)
    entries = task.accepted([each.submission for each in receipts])
    task.settle(entries, one_unit_off(task.summed(entries), "weights", 0))
    unanswered = task.challenge(second_auditor, round=3)
    (unsettled,) = task.receipts(authors[:1])
    events = {
        "publish": task.published,
        "topUp": ledger.events(ToppedUp, task=task.id)[0],
        "grantAuditor": ledger.events(AuditorGranted, task=task.id)[0],
        "settle, void and empty": void,
        "claim": ledger.events(Claimed, first_block=void.block)[0],
        "challengeSum": challenge,
        "upholdSum": upheld,
        "giveNotice": disputes.give_notice(stranger, unsettled),
        "proveOmission": disputes.prove_omission(stranger, dropped),
        "presentUnsettled": disputes.present_unsettled(stranger, unsettled),
    }
    world.wait()
    events["proveWrongSum"] = disputes.prove_wrong_sum(stranger, unanswered)
    events["compensate"] = disputes.compensate(stranger, task.id, authors[0].address)
    events["refund"] = stranger.refund(task.id)

    sent = {name: event.transaction for name, event in events.items()} | {"addToSum": added}
    used = dict(zip(sent, ledger.gas_used(list(sent.values())), strict=True))
    print("", *(f"{name}: {gas:,}" for name, gas in used.items()), sep="\n")
    assert {name: gas for name, gas in used.items() if gas > MOST_GAS[name]} == {}


def test_the_largest_chunk_can_be_answered_for(world):
    task = Task(world, sizes={"weights": 128 * 2048})
    task.run_round(people(17))
    challenge = task.challenge(task.auditor())
    last = task.answer(challenge).block
    blocks = [hex(number) for number in range(challenge.block + 1, last + 1)]
    used = [
        int(world.ledger.rpc.call("eth_getBlockByNumber", each, False)["gasUsed"], 16)
        for each in blocks
    ]
    print(f"\n17 updates and 2,048 coordinates: {used}")
    assert len(used) == 3
    assert max(used) < 9_000_000
