"""What was acknowledged is still there when every write that was not synced has been discarded."""

import os
import random
from contextlib import ExitStack

import pytest

from fedsense.files import private_folder
from fedsense.wire.cid import BLOCK_BYTES
from fedsense.wire.signatures import Signer
from fedsense_benchmarks.chaos.disk import CannotMountError, new_disk
from fedsense_chain.deploy import deploy
from fedsense_chain.errors import UnavailableError
from fedsense_chain.pins import IpfsNode
from fedsense_node.edge.keys import edge_key
from fedsense_node.edge.originals import Originals
from fedsense_ops.services import chain, ipfs, programs
from fedsense_platform.settings import Settings
from tests.ops.serving import serving

LARGE = random.Random(1).randbytes(2 * BLOCK_BYTES + 1)


@pytest.fixture
def disk(tmp_path):
    with ExitStack() as mounted:
        try:
            made = mounted.enter_context(new_disk(tmp_path))
        except CannotMountError as error:
            pytest.skip(f"a power cut needs a filesystem of its own: {error}")
        yield made


def node_of(settings):
    return IpfsNode(settings.ipfs_url, settings.ipfs_token, offline=True)


def test_a_power_cut_discards_what_was_not_synced(disk):
    (kept := disk.path / "kept").write_text("synced")
    with kept.open("a") as file:
        os.fsync(file.fileno())
        file.write(", and not")
    (disk.path / "lost").mkdir()

    with disk.power_cut():
        pass

    assert kept.read_text() == "synced"
    assert not (disk.path / "lost").exists()


def test_ganache_keeps_every_transaction_that_it_answered_for(disk, monkeypatch):
    monkeypatch.setenv("FEDSENSE_CHAIN_PROGRAM", "ganache")
    with serving("chain", chain, disk.path / "home") as (settings, process):
        relayer = Signer(settings.relayer_secret())
        chain.fund(settings.chain_url, relayer.address)
        ledger = deploy(settings.chain_url, relayer)
        last = ledger.block()
        with disk.power_cut():
            process.kill()

    with serving("chain", chain, disk.path / "home"):
        assert ledger.block() == last
        assert ledger.task_count() == 0


def test_a_new_ipfs_node_keeps_and_still_pins_what_it_took(disk):
    with serving("ipfs", ipfs, disk.path / "home") as (settings, process):
        cids = node_of(settings).add_many([b"small", LARGE])
        with disk.power_cut():
            process.kill()

    with serving("ipfs", ipfs, disk.path / "home") as (settings, _):
        (node := node_of(settings)).collect_garbage()
        assert [node.get(cid, len(LARGE)) for cid in cids] == [b"small", LARGE]


def test_a_lost_empty_or_torn_block_is_mended_by_adding_its_object_again(tmp_path):
    def blocks(size):
        return [it for it in (tmp_path / "ipfs").rglob("*.data") if it.stat().st_size == size]

    with serving("ipfs", ipfs, tmp_path) as (settings, _):
        node, contents = node_of(settings), [bytes(1001), bytes(1002), bytes(1003), LARGE]
        cids = node.add_many(contents)
        assert node.missing(cids) == set()

        os.truncate(*blocks(1001), 0)
        os.truncate(*blocks(1002), 500)
        for block in (*blocks(1003), blocks(BLOCK_BYTES)[0]):
            block.unlink()
        assert node.missing(cids) == set(cids[2:])
        for cid in cids:
            with pytest.raises(UnavailableError):
                node.get(cid, len(LARGE))

        node.add_many(contents)
        assert [node.get(cid, len(LARGE)) for cid in cids] == contents


def test_an_installation_that_is_marked_as_whole_is_whole(disk, monkeypatch):
    monkeypatch.setenv("FEDSENSE_CACHE", str(disk.path / "cache"))
    folder = programs.cached("tool", lambda folder: (folder / "program").write_text("whole"))

    with disk.power_cut():
        pass

    assert programs.cached("tool", pytest.fail) == folder
    assert (folder / "program").read_text() == "whole"


def test_keys_settings_originals_and_new_folders_are_kept(disk):
    home = disk.path / "home"
    secret = Settings.remember(home, web_port=8001).relayer_secret()
    key, cid = edge_key(home / "edge"), Originals(home / "edge" / "1").keep(b"sealed")
    folder = private_folder(home / "new" / "folder")

    with disk.power_cut():
        pass

    assert (Settings.load(home).web_port, Settings.load(home).relayer_secret()) == (8001, secret)
    assert (edge_key(home / "edge"), Originals(home / "edge" / "1").read(cid)) == (key, b"sealed")
    assert folder.is_dir()
