import numpy as np

from fedsense.codecs.int16 import Int16
from fedsense.round.spool import Spool


def test_updates_past_the_budget_come_back_unchanged_from_disk():
    rng = np.random.default_rng(1)
    sizes = {"weights": 5001, "buffers": 7}
    changes = [
        {name: rng.standard_normal(size, "f4") for name, size in sizes.items()} for _ in "abc"
    ]
    updates = [Int16().quantise(change) for change in changes]
    spool = Spool(memory_bytes=12_000)

    kept = [spool.put(update) for update in updates]
    del spool

    assert [each is update for each, update in zip(kept, updates, strict=True)] == [
        True,
        False,
        False,
    ]
    for each, update in zip(kept, updates, strict=True):
        assert each.tree.root == update.tree.root
        assert np.array_equal(each.floats()["buffers"], update.floats()["buffers"])
