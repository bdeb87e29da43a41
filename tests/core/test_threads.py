import threading
from concurrent.futures import ThreadPoolExecutor
from time import sleep

import pytest

from fedsense.threads import GroupCommit


def crowd_at(work, items, most):
    """Each item's future, and the batches. The first item is held until all the others wait."""
    batches, started, released = [], threading.Event(), threading.Event()

    def held(batch):
        batches.append(batch)
        started.set()
        released.wait()
        return work(batch)

    group_commit = GroupCommit(held, most)
    with ThreadPoolExecutor(len(items)) as pool:
        futures = [pool.submit(group_commit, items[0])]
        started.wait()
        futures += [pool.submit(group_commit, item) for item in items[1:]]
        while len(group_commit._waiting) < len(items) - 1:
            sleep(0.001)
        released.set()
    return futures, batches


def test_those_who_wait_go_through_together_and_each_gets_its_own_result():
    futures, batches = crowd_at(lambda batch: [-item for item in batch], range(8), most=4)
    assert [future.result() for future in futures] == [-item for item in range(8)]
    assert [len(batch) for batch in batches] == [1, 4, 3]


def test_one_items_error_is_its_callers_alone():
    futures, _ = crowd_at(lambda batch: [it or KeyError() for it in batch], [1, 0, 2], most=9)
    assert (futures[0].result(), futures[2].result()) == (1, 2)
    with pytest.raises(KeyError):
        futures[1].result()


def test_a_batch_that_fails_fails_for_all_in_it():
    futures, _ = crowd_at(lambda batch: [1 / (len(batch) == 1)], [1, 2, 3], most=9)
    assert [type(it.exception()) for it in futures] == [type(None), *[ZeroDivisionError] * 2]
