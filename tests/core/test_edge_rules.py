from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from zstandard import ZstdCompressor

from fedsense.errors import BadInputError
from fedsense.round.edge_reports import UNSIGNED, EdgeReport
from fedsense.round.state import ServerState
from fedsense.rules.aggregation import Sum, Term, step
from fedsense.rules.participation import Timing
from fedsense.rules.verdicts import Measurement, Reason
from fedsense.topologies.edges.messages import PartialAggregate, open_sum, seal_sum
from fedsense.topologies.edges.round import run_at_edge
from fedsense.topologies.edges.uploads import EdgeSum
from fedsense.topologies.edges.validation import check_verdicts
from fedsense.wire.cid import cid_of
from fedsense.wire.encryption import SealingKey, seal
from fedsense.wire.messages import Submission
from fedsense.wire.model import Model
from tests.core.tasks import address, bare_methods, contributions, run_on, update

METHODS = bare_methods(50, "default", topology="edge")
STATE = ServerState(Model({"weights": np.zeros(50, np.int32)}))


def crowd(count):
    rng = np.random.default_rng(count)
    updates = [update(rng.integers(-9000, 30000, 50), rng.integers(2)) for _ in range(count)]
    return contributions(updates, rng.integers(5, 50, count).tolist())


def at_edge(own):
    return run_at_edge(METHODS, STATE, own, None)


@pytest.mark.parametrize("sizes", [[20] * 5, [1, 2, 97], [7]])
def test_edges_in_any_order_give_the_flat_model_for_the_same_weights(sizes):
    people = crowd(sum(sizes))
    ends = np.cumsum([0, *sizes])
    results = [at_edge(people[first:end]) for first, end in pairwise(ends)]
    sums = [EdgeSum.of(each.verdicts, each.total) for each in results]
    decision, state = run_on(METHODS, sums, STATE)

    verdicts = decision.verdicts
    terms = [Term(it.update, verdict.weights) for it, verdict in zip(people, verdicts, strict=True)]
    assert state.model.content == step(STATE.model, METHODS.aggregator.sum(terms)).content
    again, after = run_on(METHODS, sums[::-1], STATE)
    assert (again, after.model.content) == (decision, state.model.content)
    assert all(it.pay[0] and it.weights["weights"] for it in verdicts if it.accepted)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(2**53), 2**53), min_size=3, max_size=9))
def test_a_sum_travels_exactly(values):
    key, sections = SealingKey.generate(), {"weights": values[:2], "buffers": values[2:]}
    total = Sum({name: np.array(part, np.int64) for name, part in sections.items()})
    sizes = {name: len(part) for name, part in sections.items()}
    opened = open_sum(seal_sum(total, key.public_key, "test"), key, "test", sizes)
    assert {name: part.tolist() for name, part in opened.sections.items()} == sections


@pytest.mark.parametrize("packed", [b"", b"junk", ZstdCompressor().compress(bytes(1 << 24))])
def test_a_damaged_or_swollen_sum_is_refused(packed):
    key = SealingKey.generate()
    with pytest.raises(BadInputError, match="edge's"):
        open_sum(seal(packed, key.public_key, "test"), key, "test", {"weights": 4})


@pytest.mark.parametrize(
    "change",
    [
        {"members": ()},
        {"pay": (1,)},
        {"worth": 10**30},
        {"measurement": Measurement()},
        {"measurement": Measurement(fault=Reason.ACCEPTED)},
        {"measurement": Measurement(exponents={"weights": 0}, exact={"norm": 5})},
        {"measurement": Measurement(exponents={"weights": 10**9}, exact={"norm": 5})},
    ],
)
def test_no_report_of_an_edge_can_break_the_platforms_judging(change):
    people, cid, digest = crowd(4), cid_of(b""), "0" * 64
    place = {"task": 1, "round": 1}
    signed = place | {
        "base_root": digest,
        "update": cid,
        "update_root": digest,
        "signature": UNSIGNED,
    }
    submissions = [Submission(author=it.name, rows=it.members[0].rows, **signed) for it in people]
    unchecked = {"edge": address(9), "url": "", "judged": digest, "sum": cid, "histories": None}

    def validate(verdicts):
        report = EdgeReport.parse(
            place | unchecked | {"verdicts": verdicts, "histories_before": None}
        )
        partial = PartialAggregate(report=report, submissions=submissions, timings=[Timing()] * 4)
        check_verdicts(METHODS, {}, PartialAggregate.unpacked(partial.packed_with(b""), 4)[0])

    first, *rest = at_edge(people).verdicts
    validate([first, *rest])
    with pytest.raises(BadInputError, match="edge's"):
        validate([first.model_copy(update=change), *rest])
