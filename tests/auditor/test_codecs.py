"""Each codec on the real chain: the audit replays it, and the contract redoes its sum."""

import pytest

from fedsense.api import DisputeStage
from fedsense.codecs import FORMAT
from fedsense.rules.verdicts import Reason
from fedsense.wire.encryption import seal, update_purpose
from fedsense.wire.tensors import pack_tensors, unpack_tensors
from fedsense_auditor.disputes import advance_sum_challenge, sign_sum_challenge
from fedsense_auditor.sums import read_sum
from fedsense_chain.disputes import answer_sum
from fedsense_chain.events import SumChallenged
from tests.auditor.coordinator import (
    Coordinator,
    caught,
    let_the_window_pass,
    small_draft,
    submissions,
)
from tests.chain.world import one_unit_off, refused


@pytest.mark.parametrize(
    "codec", [{"name": "int8", "bits": 4}, {"name": "topk"}, {"name": "sketch"}]
)
def test_a_right_sum_stands_and_one_that_is_a_unit_off_falls(world, store, codec):
    c = Coordinator(world, store, small_draft(codec=codec))
    own = c.name_auditor()
    world.relayer.mint(own.auditor.address, c.terms.reward)
    c.run_round()
    report = c.judge(c.collect())
    c.settle(c.with_model(report, one_unit_off(c.after.model, "weights", 500)))
    assert caught(c.audit()) == {("aggregate", 2)}
    right, wrong = (read_sum(c.ledger, c.store, c.task, number, c.key) for number in (1, 2))
    [chunk] = wrong.wrong_chunks()

    def advance(number):
        signed = sign_sum_challenge(c.ledger, own.signer, task=c.task, round=number, chunk=chunk)
        return advance_sum_challenge(world.stranger, signed).stage

    assert [advance(1), advance(2)] == [DisputeStage.WAITING] * 2
    first, second = c.ledger.events(SumChallenged, task=c.task)
    answer_sum(world.relayer, first, right.old, right.new, right.update_of)
    with refused("SumsWrong"):
        answer_sum(world.relayer, second, wrong.old, wrong.new, wrong.update_of)
    let_the_window_pass(world)
    assert [advance(1), advance(2)] == [DisputeStage.DISMISSED, DisputeStage.CREDITED]


def test_a_malformed_upload_of_the_right_size_is_unreadable(world, store):
    c = Coordinator(world, store, small_draft(codec={"name": "topk"}))
    first, *others = submissions(c.collect())
    purpose = update_purpose(c.task, 1, first.author)
    tensors = unpack_tensors(c.key.open(c.store.get(first.update, 10**6), purpose), FORMAT)
    tensors["weights"] = tensors["weights"] | 0xFF
    sealed = seal(pack_tensors(tensors, FORMAT), c.key.public_key, purpose)
    assert len(sealed) == c.methods.uploads.upload_bytes

    c.settle(c.judge(c.issue([c.submit(c.people[0], sealed), *others])))
    verdicts = {each.name: each.reason for each in c.reports[0].outcome.decision.verdicts}
    assert verdicts[first.author] == Reason.UNREADABLE
    assert c.audit().ok
