"""What each codec keeps of a change, what it costs, and what it makes of a bad upload."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsense.codecs import CODECS, pack_update, packed_size, positions, unpack_update
from fedsense.codecs.int8 import Int8
from fedsense.codecs.sketch import Sketch
from fedsense.codecs.topk import TopK
from fedsense.errors import BadInputError
from fedsense.wire.encryption import SEAL_BYTES
from fedsense.wire.update import MAX_EXPONENT, SALT_BYTES

COMPRESSING = ["int8", "topk", "sketch"]
quick = settings(max_examples=60, deadline=None, derandomize=True)


def change(size, seed=0, scale=0.01):
    return {"weights": (scale * np.random.default_rng(seed).normal(size=size)).astype(np.float32)}


def kept(codec, given):
    return codec.quantise(given).floats()["weights"]


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@quick
@given(
    name=st.sampled_from(COMPRESSING),
    bits=st.integers(1, 8),
    size=st.one_of(st.integers(1, 300), st.integers(1000, 200_000)),
    scale=st.sampled_from([0, 1e-12, 1e-6, 0.01, 5, 1e30]),
)
def test_the_coordinator_reads_what_the_author_signed(name, bits, size, scale):
    codec, sizes = CODECS.build(name, {"bits": bits}), {"weights": size, "buffers": 3}
    sent = codec.quantise(change(size, size, scale) | {"buffers": np.float32([0.5, -0.25, 0])})
    content = pack_update(codec, sent)
    received = unpack_update(codec, content, sizes)

    assert len(content) == packed_size(codec, sizes)
    assert received.tree.root == sent.tree.root
    assert (
        received.sections["weights"].exponent == sent.sections["weights"].exponent <= MAX_EXPONENT
    )
    assert received.floats()["buffers"].tolist() == [0.5, -0.25, 0]
    if scale == 0 or scale >= 0.01:
        assert received.sections["weights"].values.any() == bool(scale)


@pytest.mark.parametrize(("bits", "most"), [(8, 0.01), (4, 0.12), (2, 0.38), (1, 0.62)])
def test_few_bits_come_near_the_best_for_normal_numbers_in_layers_of_any_size(bits, most):
    large, small = change(1280)["weights"], change(1280, 1, 0.001)["weights"]
    found = np.split(kept(Int8(bits=bits), {"weights": np.concatenate([large, small])}), 2)
    assert max(error(found[0], large), error(found[1], small)) < most


def test_topk_keeps_the_largest_with_their_signs():
    given = change(100_000)
    found = kept(TopK(percent=1), given)
    largest = np.sort(np.argsort(-np.abs(given["weights"]))[:1000])
    assert np.flatnonzero(found).tolist() == largest.tolist()
    assert error(found[largest], given["weights"][largest]) < 0.15


def test_topk_alone_leaves_room_for_the_headers_in_a_hundredth_of_float32():
    weights = 101_770
    assert packed_size(TopK(), {"weights": weights}) + SEAL_BYTES < 4 * weights / 100 - 1400


@pytest.mark.parametrize("codec", [Int8(bits=1), TopK(percent=10, momentum=0)])
def test_what_is_left_out_is_sent_later(codec):
    given, encoder = change(10_000), codec.encoder()
    total = sum(encoder.encode(given).floats()["weights"] for _ in range(100))
    assert error(kept(codec, given), given["weights"]) > 0.5
    assert error(total / 100, given["weights"]) < 0.1


def test_momentum_builds_up_while_a_weight_waits_and_stops_when_it_is_sent():
    encoder = TopK(percent=50, bits=8, momentum=0.5).encoder()
    given = {"weights": np.repeat(np.float32([0.01, 0.006]), 512)}
    sent = [encoder.encode(given).floats()["weights"][[0, -1]] for _ in range(3)]
    # Once 0.006 + 0.009 waits, and the other starts again from rest: 0.01 + 0.015.
    assert np.allclose(sent, [[0.01, 0], [0, 0.015], [0.025, 0]], atol=3e-4)


def test_the_errors_of_sketches_cancel_in_a_sum():
    common, codec = change(20_000)["weights"], Sketch(fold=10)
    changes = [common + change(20_000, seed, 0.001)["weights"] for seed in range(1, 101)]
    read = [kept(codec, {"weights": each}) for each in changes]
    assert error(read[0], changes[0]) == pytest.approx(3, rel=0.1)
    assert error(np.mean(read, axis=0), np.mean(changes, axis=0)) == pytest.approx(0.3, rel=0.1)


@pytest.mark.parametrize("wrong", [[3, 3, 9], [3, 2, 9], [3, 9, 101]])
def test_positions_that_repeat_fall_or_leave_the_model_are_refused(wrong):
    assert positions.unpack(positions.pack(np.array([0, 9, 99]), 100), 3, 100).tolist() == [
        0,
        9,
        99,
    ]
    with pytest.raises(BadInputError, match="positions"):
        positions.unpack(positions.pack(np.array(wrong), 100), 3, 100)


@pytest.mark.parametrize("name", COMPRESSING)
def test_a_damaged_upload_is_refused_or_is_not_what_was_signed(name):
    codec, rng, refused = CODECS.build(name), np.random.default_rng(0), 0
    sent = replace(codec.quantise(change(5000)), salt=bytes(SALT_BYTES))
    for count in range(1, 41):
        content = np.frombuffer(pack_update(codec, sent), np.uint8).copy()
        content[rng.choice(len(content), count, replace=False)] ^= 0xFF
        try:
            received = unpack_update(codec, content.tobytes(), {"weights": 5000})
        except BadInputError:
            refused += 1
            continue
        values = received.sections["weights"].values
        assert (values.dtype, values.shape) == (np.int16, (5000,))
        assert received.tree.root != sent.tree.root
    assert 0 < refused < 40


@pytest.mark.parametrize("name", ["int16", *COMPRESSING])
def test_a_backbone_that_is_not_shared_does_not_travel(name):
    codec, sizes = CODECS.build(name), {"weights": 100, "backbone_weights": 50_000}
    sent = codec.quantise(change(100) | {"backbone_weights": np.zeros(50_000, np.float32)})
    content = pack_update(codec, sent)
    assert len(content) == packed_size(codec, sizes) == packed_size(codec, {"weights": 100})
    assert unpack_update(codec, content, sizes).tree.root == sent.tree.root
