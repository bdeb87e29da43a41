import numpy as np
import pytest
import torch

from fedsense.codecs.int16 import Int16
from fedsense.task.draft import reference_evaluator
from fedsense.wire.layout import WEIGHTS
from fedsense_benchmarks.workloads import untrained


@pytest.fixture(scope="module")
def draft():
    return untrained(3, hidden=900).draft(1)


def with_update(draft):
    evaluator = reference_evaluator(draft.definition, draft.reference)
    change = np.random.default_rng(0).normal(0, 0.01, draft.model.sizes[WEIGHTS])
    update = Int16().quantise({WEIGHTS: change.astype(np.float32)})
    return evaluator, update, evaluator.near(draft.model.floats)(update, {WEIGHTS: -0.5})


def test_the_short_cut_gives_what_the_whole_network_gives(draft):
    evaluator, update, outputs = with_update(draft)
    changed = update.added_to(draft.model.floats, {WEIGHTS: -0.5})
    evaluator.network.load(changed)
    with torch.no_grad():
        whole = evaluator.network.run(evaluator.dataset.inputs())
    effect = (whole - evaluator.outputs(draft.model.floats)).norm()
    assert 0 < (outputs - whole).norm() < effect / 200
    assert torch.allclose(evaluator.outputs(changed), whole, atol=1e-5)


def test_a_processor_without_bfloat16_finds_the_same_loss(draft, monkeypatch):
    evaluator, _, outputs = with_update(draft)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert evaluator.loss_of(with_update(draft)[2]) == pytest.approx(
        evaluator.loss_of(outputs), abs=1e-6
    )
