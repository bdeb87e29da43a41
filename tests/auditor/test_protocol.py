"""The vectors of docs/protocol.md: against the code, and against the page's own formulas."""

import json
import struct
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from eth_abi import encode
from eth_hash.auto import keccak

from fedsense.codecs import pack_update, unpack_update
from fedsense.codecs.int16 import Int16
from fedsense.round.report import Decision
from fedsense.round.run import replay_decision
from fedsense.rules.participation import Participation
from fedsense.spec.seeds import derive
from fedsense.wire.cid import cid_of, cid_to_bytes
from fedsense.wire.encryption import SealingKey, update_purpose
from fedsense.wire.layout import chunks
from fedsense.wire.messages import Receipt
from fedsense.wire.model import Model
from fedsense.wire.signatures import domain_separator, receipt_signer, submission_is_signed
from fedsense_auditor.history import History
from fedsense_chain.pages import pack_pages
from tests.core.tasks import bare_methods

VECTORS = json.loads((Path(__file__).parents[1] / "vectors" / "protocol.json").read_text())
HISTORY = History.parse(VECTORS["history"])


def sha(content):
    return sha256(content).digest()


def root_by_the_page(leaves):
    level = [sha(leaf) for leaf in leaves]
    while len(level) & (len(level) - 1):
        level.append(bytes(32))
    while len(level) > 1:
        level = [sha(left + right) for left, right in zip(level[::2], level[1::2], strict=True)]
    return level[0].hex()


def chunks_by_the_page(sections, code):
    """Each chunk's section index and bytes, for sections this small."""
    for index, name in enumerate(sorted(sections)):
        for start in range(0, len(sections[name]), 32):
            values = sections[name][start : start + 32]
            yield index, struct.pack(f"<{len(values)}{code}", *values)


def test_cids_chunks_and_lots():
    for vector in VECTORS["cids"]:
        assert cid_of(bytes(vector["zero_bytes"])) == vector["cid"]
    for vector in VECTORS["chunks"]:
        found = chunks(vector["sizes"])
        assert (len(found), found[0].span.stop) == (vector["count"], vector["length"])
    lot = VECTORS["lot"]
    by_the_page = sha("{seed}/lots/{round}/{address}".format(**lot).encode())
    assert derive(lot["seed"], "lots", lot["round"], lot["address"]) == by_the_page
    assert by_the_page.hex() == lot["lot"]


def test_a_model():
    vector = VECTORS["model"]
    model = Model({name: np.array(it, np.int32) for name, it in vector["sections"].items()})
    leaves = [bytes([index]) + it for index, it in chunks_by_the_page(vector["sections"], "i")]

    assert (model.content.hex(), model.cid) == (vector["file"], vector["cid"])
    assert model.tree.root == root_by_the_page(leaves) == vector["root"]


def test_a_sealed_update_and_its_receipt():
    vector, receipt = VECTORS["update"], Receipt.parse(VECTORS["receipt"])
    submission, sealed = receipt.submission, bytes.fromhex(vector["sealed"])
    purpose = update_purpose(submission.task, submission.round, submission.author)
    plain = SealingKey(bytes.fromhex(vector["task_secret"])).open(sealed, purpose)
    update = unpack_update(
        Int16(), plain, {name: len(it) for name, it in vector["sections"].items()}
    )
    leaves = [
        sha(bytes.fromhex(vector["salt"]) + number.to_bytes(4)) + values
        for number, (_, values) in enumerate(chunks_by_the_page(vector["sections"], "h"))
    ]

    assert (purpose, cid_of(sealed)) == (vector["purpose"], submission.update)
    assert plain.hex() == pack_update(Int16(), update).hex() == vector["file"]
    assert {name: it.exponent for name, it in update.sections.items()} == vector["exponents"]
    assert update.tree.root == root_by_the_page(leaves) == vector["root"] == submission.update_root
    assert submission_is_signed(HISTORY.domain, submission)
    assert receipt_signer(HISTORY.domain, receipt) == HISTORY.terms.coordinator


def test_pages_and_heads():
    def spelt(record):
        """A struct's members in order. A CID is its codec and digest."""
        for name, value in record:
            if name in ("spec", "report", "model"):
                yield cid_to_bytes(value)[1], cid_to_bytes(value)[4:]
            else:
                yield bytes.fromhex(value) if name == "model_root" else value

    cid = "(uint8,bytes32)"
    numbers = "uint32,uint8,bool,uint32,uint48,uint16,uint32,uint96"
    terms = f"(address,address,{cid},{cid},bytes32,{numbers})"
    terms_hash = keccak(encode([terms], [tuple(spelt(HISTORY.terms))]))
    heads = [keccak(domain_separator(HISTORY.domain) + HISTORY.task.to_bytes(32) + terms_hash)]
    for settlement, [page] in zip(HISTORY.settlements, VECTORS["pages"], strict=True):
        assert pack_pages(settlement.entries) == [bytes.fromhex(page)]
        root = keccak(bytes(32) + keccak(bytes.fromhex(page)))
        outcome = encode([f"({cid},{cid},bytes32,bool,bool)"], [tuple(spelt(settlement.outcome))])
        heads.append(keccak(heads[-1] + settlement.round.to_bytes(32) + root + outcome))

    assert HISTORY.heads() == [head.hex() for head in heads] == VECTORS["heads"]


@pytest.mark.parametrize("vector", VECTORS["decisions"], ids=lambda vector: vector["name"])
def test_a_decision(vector):
    expected = Decision.parse(vector["decision"])
    methods = bare_methods(min_updates=vector["min_updates"])
    participation = Participation(selected=vector["selected"])

    decision = replay_decision(methods, {}, expected.verdicts, expected.worth, participation)

    assert decision == expected
