import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
import requests

from fedsense.errors import UnreachableError
from fedsense.wire.cid import BLOCK_BYTES, cid_of
from fedsense_chain.errors import UnavailableError
from fedsense_chain.ipfs import IpfsStore
from fedsense_ops.services import ipfs as launcher
from tests.conftest import _serving


@pytest.fixture(scope="module")
def store(ipfs):
    return IpfsStore(ipfs.url, ipfs.token)


def kubo(ipfs, command, files=None, **params):
    headers = {"Authorization": f"Bearer {ipfs.token}"}
    response = requests.post(
        f"{ipfs.url}/api/v0/{command}", params=params, headers=headers, files=files
    )
    response.raise_for_status()
    return response


@pytest.mark.parametrize("size", [0, 1, BLOCK_BYTES, BLOCK_BYTES + 1, 3 * BLOCK_BYTES + 77])
def test_content_comes_back_under_the_cid_that_we_compute(store, size):
    content = random.Random(size).randbytes(size)
    assert store.get(store.add(content), size) == content


def test_cids_agree_with_kubo_on_a_tree_of_two_levels(ipfs):
    content = bytes(174 * BLOCK_BYTES + 1)
    options = {"only-hash": True, "cid-version": 1, "chunker": f"size-{BLOCK_BYTES}"}
    assert kubo(ipfs, "add", {"file": content}, **options).json()["Hash"] == cid_of(content)


def test_a_batch_keeps_its_order_and_outlives_garbage_collection(store, ipfs):
    contents = [b"one", b"two", b"one", b"three", *(b"%d" % number for number in range(40))]
    cids = store.add_many(contents)
    kubo(ipfs, "repo/gc")
    assert [store.get(cid, 5) for cid in cids] == contents
    assert store.add_many([]) == []


def test_threads_share_a_store(store):
    contents = [f"thread {number}".encode() for number in range(24)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda each: store.get(store.add(each), 99), contents)) == contents


def test_missing_and_oversized_content_is_unavailable(store):
    with pytest.raises(UnavailableError, match="unavailable"):
        store.get(cid_of(b"nobody holds this"), 100)
    with pytest.raises(UnavailableError, match="larger than the 9 bytes"):
        store.get(store.add(b"ten bytes!"), 9)


def test_a_wrong_token_and_a_dead_node_are_told_apart(ipfs, closed_port):
    with pytest.raises(UnreachableError, match="refused a request"):
        IpfsStore(ipfs.url, "wrong").add(b"x")
    with pytest.raises(UnreachableError, match="out of reach"):
        IpfsStore(f"http://127.0.0.1:{closed_port}").get(cid_of(b"x"), 1)


def test_a_node_that_searches_for_ever_is_given_up_on(tmp_path_factory):
    # kubo#5537
    def prepare_online(settings):
        command = launcher.prepare(settings)
        arguments = [
            "--routing=none" if each == "--offline" else each for each in command.arguments
        ]
        return replace(command, arguments=arguments)

    online = SimpleNamespace(prepare=prepare_online, is_ready=launcher.is_ready)
    with _serving("ipfs", online, tmp_path_factory) as settings:
        node, missing = (settings.ipfs_url, settings.ipfs_token), cid_of(b"nobody holds this")
        with pytest.raises(UnreachableError, match="in time"):
            IpfsStore(*node, timeout=0.5).get(missing, 100)
        with pytest.raises(UnavailableError, match="not found"):
            IpfsStore(*node, offline=True).get(missing, 100)
        assert IpfsStore(*node).get(IpfsStore(*node).add(b"held"), 4) == b"held"
