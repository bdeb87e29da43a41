import json
import struct
from hashlib import sha256

import numpy as np
import pytest

from fedsense.codecs import pack_update, packed_size, unpack_update
from fedsense.codecs.int16 import Int16
from fedsense.errors import BadInputError
from fedsense.rules.verdicts import Member, Reason
from fedsense.wire.amounts import format_amount
from fedsense.wire.cid import cid_from_bytes, cid_of, cid_to_bytes
from fedsense.wire.encryption import SealingKey
from fedsense.wire.layout import chunks
from fedsense.wire.merkle import MerkleTree
from fedsense.wire.messages import Submission
from fedsense.wire.model import Model
from fedsense.wire.tensors import pack_tensors, unpack_tensors
from fedsense.wire.update import Update
from tests.core.tasks import address, bare_methods, update

EMPTY_CID = "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku"
KNOWN_HASH = "2f85135430df60f9a954ec5aeab4f0bb75510504ebfa78725e76ffa4395c22b4"


def digest(content):
    return sha256(content).digest()


def test_fixed_tensors_in_any_order_give_one_known_file():
    sections = {"weights": np.array([1, -2], np.int32), "buffers": np.array([3], np.int32)}
    header = (
        b'{"buffers":{"dtype":"I32","shape":[1],"data_offsets":[0,4]},'
        b'"weights":{"dtype":"I32","shape":[2],"data_offsets":[4,12]},'
        b'"format":{"dtype":"U8","shape":[16],"data_offsets":[12,28]}}'
    )
    header += b" " * (-len(header) % 8)
    by_hand = struct.pack("<Q", len(header)) + header + struct.pack("<3i", 3, 1, -2)

    for model in Model(sections), Model(dict(reversed(sections.items()))):
        assert model.content == by_hand + b"fedsense-model/1"
        assert sha256(model.content).hexdigest() == KNOWN_HASH


def test_a_strided_array_is_written_by_its_values():
    content = pack_tensors({"x": np.arange(6)[::2]}, "test/1")
    assert unpack_tensors(content, "test/1")["x"].tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a fedsense-model/1 file"),
        (b"\xff" * 64, "not a fedsense-model/1 file"),
        (pack_tensors({"weights": np.zeros(2, np.int32)}, "fedsense-model/2"), "not a fedsense"),
        (Model({"weights": np.zeros(3, np.int32)}).content, r"int32\[3\], where int32\[2\]"),
        (Model({"weights": np.zeros(2, np.float32)}).content, r"float32\[2\], where int32\[2\]"),
        (Model({"other": np.zeros(2, np.int32)}).content, r"holds \['other'\]"),
    ],
    ids=["empty", "garbage", "version", "shape", "type", "name"],
)
def test_a_wrong_model_file_is_refused(content, message):
    with pytest.raises(BadInputError, match=message):
        Model.from_bytes(content, {"weights": 2})


@pytest.mark.parametrize("value", [np.nan, np.inf, 512, -600])
def test_a_model_holds_only_finite_numbers_in_range(value):
    with pytest.raises(BadInputError, match="finite and within ±512"):
        Model.from_floats({"weights": np.array([value], np.float32)})


@pytest.mark.parametrize(
    ("units", "values", "exponent"),
    [
        ([0, 0], [0, 0], 0),
        ([32_767, -1], [32_767, -1], 0),
        ([32_768, -6], [16_384, -3], 1),
        ([2**40, -(2**40)], [32_767, -32_767], 15),
    ],
)
def test_a_change_takes_the_smallest_exponent_and_never_wraps(units, values, exponent):
    change = {"weights": np.array(units, np.float32) / 2**22}
    section = Int16().quantise(change).sections["weights"]
    assert (section.values.tolist(), section.exponent) == (values, exponent)


def test_a_two_section_update_travels_whole_at_a_size_known_beforehand():
    sent, sizes = update([1, -2], exponent=3, buffers=[7]), {"weights": 2, "buffers": 1}

    content = pack_update(Int16(), sent)
    received = unpack_update(Int16(), content, sizes)

    assert len(content) == packed_size(Int16(), sizes)
    assert received.tree.root == sent.tree.root
    assert received.floats()["weights"].tolist() == [8 / 2**22, -16 / 2**22]
    assert received.floats()["buffers"].tolist() == [7 / 2**16]


def test_an_updates_leaves_are_salted_one_by_one():
    salted = Update(update([1, -2], buffers=[7]).sections, salt=b"s" * 32)
    first = digest(digest(b"s" * 32 + b"\0\0\0\0") + b"\x07\x00")
    second = digest(digest(b"s" * 32 + b"\0\0\0\1") + b"\x01\x00\xfe\xff")
    assert salted.tree.root == digest(first + second).hex()


def test_a_merkle_tree_is_padded_with_zero_hashes():
    a, b, c, zero = b"a" * 32, b"b" * 32, b"c" * 32, bytes(32)
    tree = MerkleTree([a, b, c])
    assert tree.root == digest(digest(a + b) + digest(c + zero)).hex()
    assert tree.proof(2) == [zero, digest(a + b)]
    five, eight = MerkleTree([a, b, c, a, b]), MerkleTree([a, b, c, a, b, zero, zero, zero])
    assert (five.root, five.proof(4)) == (eight.root, eight.proof(4))


@pytest.mark.parametrize(("size", "count"), [(1, 1), (33, 2), (12_800, 128), (10**6, 489)])
def test_chunks_cover_each_coordinate_once(size, count):
    found = chunks({"weights": size})
    assert len(found) == count
    assert [at for chunk in found for at in range(size)[chunk.span]] == list(range(size))


def test_a_small_files_cid_is_its_hash():
    assert cid_of(b"") == EMPTY_CID == cid_from_bytes(cid_to_bytes(EMPTY_CID))
    assert cid_to_bytes(cid_of(b"abc"))[4:] == digest(b"abc")


def test_a_record_has_one_byte_form():
    member = Member.parse(json.dumps({"rows": 3, "address": address(0)}, indent=2).encode())
    assert member.to_bytes() == b'{"address":"%s","rows":3}' % address(0).encode()


@pytest.mark.parametrize(
    ("units", "text"), [(0, "0"), (1, "0.000001"), (12_500_000, "12.5"), (10**9, "1,000")]
)
def test_amounts_are_shown_to_the_last_unit(units, text):
    assert format_amount(units) == text


@pytest.mark.parametrize(
    ("claimed", "fault"),
    [
        ({}, None),
        ({"author": address(1)}, Reason.UNREADABLE),
        ({"round": 3}, Reason.UNREADABLE),
        ({"task": 2}, Reason.UNREADABLE),
        ({"update_root": "0" * 64}, Reason.WRONG_ROOT),
    ],
)
def test_a_sealed_update_opens_only_as_what_was_signed(claimed, fault):
    methods, key, sent = bare_methods(), SealingKey.generate(), update([1, -2])
    sealed = methods.uploads.seal(sent, key.public_key, 1, 2, address(0))
    signed = {"task": 1, "round": 2, "author": address(0), "update_root": sent.tree.root}
    rest = {"base_root": "0" * 64, "update": cid_of(sealed), "rows": 5, "signature": "0" * 130}

    opened = methods.uploads.open_one(Submission.parse(signed | rest | claimed), sealed, key).update

    assert len(sealed) == methods.uploads.upload_bytes
    assert opened == fault if fault else opened.sections["weights"].values.tolist() == [1, -2]
