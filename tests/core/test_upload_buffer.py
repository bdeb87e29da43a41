import numpy as np

from fedsense.codecs.int16 import Int16
from fedsense.upload_buffer import UploadBuffer


def test_updates_past_the_budget_come_back_unchanged_from_disk():
    rng = np.random.default_rng(1)
    sizes = {"weights": 5001, "buffers": 7}
    changes = [
        {name: rng.standard_normal(size, "f4") for name, size in sizes.items()} for _ in "abc"
    ]
    updates = [Int16().quantise(change) for change in changes]
    buffer = UploadBuffer(memory_bytes=12_000)

    kept = [buffer.hold(update) for update in updates]
    del buffer

    assert [each is update for each, update in zip(kept, updates, strict=True)] == [
        True,
        False,
        False,
    ]
    for each, update in zip(kept, updates, strict=True):
        assert each.tree.root == update.tree.root
        assert np.array_equal(each.floats()["buffers"], update.floats()["buffers"])


def test_encrypted_uploads_come_back_by_cid_from_memory_and_from_disk():
    uploads = {"first": b"a" * 6, "second": b"b" * 5000, "empty": b"", "third": b"c" * 7}
    buffer = UploadBuffer(memory_bytes=10)

    for cid, content in uploads.items():
        buffer.put(cid, content)

    assert dict(buffer) == uploads
    assert [cid for cid in uploads if buffer[cid] is not uploads[cid]] == ["second", "third"]
    buffer.close()
