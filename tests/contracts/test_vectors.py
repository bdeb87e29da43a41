"""One set of vectors for Python and Solidity, and the shipped artifacts against the sources."""

import json
import os
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.rules.aggregation import Sum, Term, step
from fedsense.rules.aggregation.fedavg import FedAvg
from fedsense.rules.evidence import Evidence
from fedsense.wire.merkle import MerkleTree
from fedsense.wire.messages import Conduct, Domain, Submission
from fedsense.wire.model import Model
from fedsense.wire.signatures import domain_separator, submission_is_signed
from fedsense.wire.update import Section, Update
from fedsense_chain.abi import Interface
from fedsense_chain.challenge_answer import Opening
from fedsense_chain.compile import ARTIFACTS, SHIPPED, compile_contracts
from fedsense_chain.deploy import create
from fedsense_chain.pages import pack_pages
from fedsense_chain.records import Entry
from fedsense_chain.rpc import from_hex, to_hex
from fedsense_chain.sender import Sender
from fedsense_ops.services.programs import program

VECTORS = {
    path.stem: json.loads(path.read_text())
    for path in (Path(__file__).parents[1] / "vectors").glob("*.json")
}


def each_case(name):
    cases = VECTORS[name]["cases"]
    return pytest.mark.parametrize("case", cases, ids=[case.get("name") for case in cases])


@pytest.fixture(scope="module")
def compiled():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("node", "npm"):
            patch.setenv("PATH", str(program(name).parent), prepend=os.pathsep)
        return compile_contracts(SHIPPED | {"Harness": "test/Harness.sol"})


@pytest.fixture(scope="module")
def solidity(compiled, world):
    harness, rpc = Interface(compiled["Harness"]), world.ledger.rpc
    address = create(Sender(rpc, world.funded()), harness.creation())

    def call(function, *arguments):
        message = {"to": address, "data": to_hex(harness.call(function, *arguments))}
        return harness.result(function, from_hex(rpc.call("eth_call", message, "latest")))

    return call


@pytest.mark.parametrize("name", SHIPPED)
def test_the_shipped_artifact_is_what_the_sources_give(compiled, name):
    assert json.loads((ARTIFACTS / f"{name}.json").read_text()) == compiled[name]


@each_case("evidence")
def test_evidence(solidity, case):
    before, after = Evidence(**case["before"]), Evidence(**case["after"])
    assert before.after(Conduct(case["conduct"]), after.clock) == after
    found = solidity("judged", before.good, before.bad, before.clock, case["conduct"], after.clock)
    assert found == [after.good, after.bad, after.clock]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**20), st.integers(0, 2**20), st.sampled_from(Conduct), st.integers(0, 300))
def test_evidence_agrees_beyond_the_vectors(solidity, good, bad, conduct, rounds):
    after = Evidence(good=good, bad=bad).after(conduct, rounds)
    assert solidity("judged", good, bad, 0, conduct, rounds) == [after.good, after.bad, rounds]


@each_case("sum")
def test_sum(solidity, case):
    old, new = (np.array(case[name], "<i4") for name in ("old", "new"))
    values = [np.array(term["values"], "<i2") for term in case["terms"]]
    weights = [term["weight"] for term in case["terms"]]
    terms = [
        Term(Update({"weights": Section(each, 0)}), {"weights": weight})
        for each, weight in zip(values, weights, strict=True)
    ]
    assert FedAvg().sum(terms).sections["weights"].tolist() == case["sums"]
    stepped = step(Model({"weights": old}), Sum({"weights": np.array(case["sums"])}))
    assert stepped.sections["weights"].tolist() == case["new"]

    assert solidity("add", len(old), [each.tobytes() for each in values], weights) == case["sums"]
    assert solidity("steps", case["sums"], old.tobytes(), new.tobytes())
    new[-1] ^= 1
    assert not solidity("steps", case["sums"], old.tobytes(), new.tobytes())


@each_case("merkle")
def test_merkle(solidity, case):
    leaves, index, root = (
        [bytes.fromhex(leaf) for leaf in case["leaves"]],
        case["index"],
        case["root"],
    )
    tree = MerkleTree([sha256(leaf).digest() for leaf in leaves])
    assert (tree.root, [each.hex() for each in tree.proof(index)]) == (root, case["siblings"])

    opening = Opening(leaves[index], tree.proof(index))
    assert solidity("proves", opening, root, index, len(leaves))
    assert not solidity("proves", opening, root, index ^ 1, len(leaves))
    assert not solidity("proves", opening._replace(leaf=b"other"), root, index, len(leaves))


def test_an_inner_node_does_not_pass_for_a_leaf(solidity):
    hashes = [sha256(bytes([number])).digest() for number in range(4)]
    tree = MerkleTree(hashes)
    inner = Opening(hashes[0] + hashes[1], tree.proof(0)[1:])
    assert solidity("proves", inner, tree.root, 0, 2)
    assert not solidity("proves", inner, tree.root, 0, 4)


@each_case("signatures")
def test_signatures(solidity, case):
    domain, submission = Domain(**VECTORS["signatures"]["domain"]), Submission(**case["submission"])
    assert submission_is_signed(domain, submission) == case["signed"]

    (page,) = pack_pages([Entry(submission=submission, conduct=0, pay=0, weights=[0])])
    place = (submission.task, submission.round, submission.base_root)
    assert solidity("isSigned", page, domain_separator(domain), *place) == case["signed"]
