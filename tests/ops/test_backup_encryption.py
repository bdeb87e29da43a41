"""What it takes to open a backup, and what happens without it."""

import os
import random
import shutil
import tracemalloc
from zipfile import ZipFile

import pytest

from fedsense.errors import BadInputError
from fedsense_node.edge.keys import edge_key
from fedsense_ops.backup import archives
from fedsense_ops.backup.backups import back_up, restore
from fedsense_ops.backup.passphrases import Passphrase

CHOSEN = "caf\u00e9 au lait, no sugar"


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    edge_key(tmp_path / "home/edge")
    return tmp_path / "home"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups/monday.zip"


def test_an_unattended_backup_says_what_to_keep_and_that_is_enough(home, file, tmp_path, cli):
    key, made = edge_key(home / "edge"), cli("backup", file, "--home", home, "--json")
    assert made.json["passphrase_file"] in made.stderr
    kept = shutil.copy(made.json["passphrase_file"], tmp_path / "kept")
    passphrase = kept.read_text().strip()
    assert passphrase not in made.stdout + made.stderr
    assert passphrase.encode() not in file.read_bytes()

    shutil.rmtree(home)
    restore(file, tmp_path / "same-machine")
    assert edge_key(tmp_path / "same-machine/edge") == key

    shutil.rmtree(tmp_path / "config")
    refused = cli("restore", file, "--home", new := tmp_path / "new-machine")
    assert (refused.status, made.json["passphrase_file"] in refused.stderr) == (2, True)
    assert cli("restore", file, "--home", new, "--passphrase-file", kept).status == 0
    assert edge_key(new / "edge") == key

    back_up(new, tmp_path / "tuesday.zip")
    restore(tmp_path / "tuesday.zip", tmp_path / "later", passphrase)


def test_an_account_with_no_folder_of_its_own_restores_from_the_old_home(home, file, tmp_path):
    (tmp_path / "config").touch()
    back_up(home, file)
    restore(file, tmp_path / "new")
    assert edge_key(tmp_path / "new/edge") == edge_key(home / "edge")


def test_a_chosen_passphrase_is_kept_nowhere_and_no_other_opens_it(home, file, tmp_path, cli):
    with pytest.raises(BadInputError, match="at least 12 characters"):
        back_up(home, file, passphrase="short")
    given = {"FEDSENSE_BACKUP_PASSPHRASE": CHOSEN}
    assert cli("backup", file, "--home", home, "--json", env=given).json["passphrase_file"] is None
    assert not list(tmp_path.rglob("backup-passphrase*"))

    for passphrase, cause in ((None, "chosen for it"), (CHOSEN + "!", "not the passphrase")):
        with pytest.raises(BadInputError, match=cause):
            restore(file, tmp_path / "new", passphrase)
        assert list((tmp_path / "new").iterdir()) == []
    restore(file, tmp_path / "new", CHOSEN.replace("\u00e9", "e\u0301"))
    assert edge_key(tmp_path / "new/edge") == edge_key(home / "edge")


@pytest.mark.parametrize(
    "damage",
    [
        lambda stream: stream[:-1],
        lambda stream: stream[: 56 + 2 * (16384 + 16)],  # After its header and two whole chunks.
        lambda stream: stream[:60_000] + bytes([stream[60_000] ^ 1]) + stream[60_001:],
        lambda stream: stream + b"more",
        lambda stream: b"",
    ],
)
def test_a_changed_stream_is_refused_though_its_checksum_fits(home, file, tmp_path, damage):
    (home / "edge/update").write_bytes(random.Random(0).randbytes(100_000))
    back_up(home, file)
    with ZipFile(file) as whole, ZipFile(tmp_path / "damaged", "w") as damaged:
        damaged.writestr("manifest.json", whole.read("manifest.json"))
        damaged.writestr("contents", damage(whole.read("contents")))
    with pytest.raises(BadInputError, match="is damaged"):
        restore(tmp_path / "damaged", tmp_path / "new")
    assert list((tmp_path / "new").iterdir()) == []


def test_a_name_that_leads_out_of_the_home_is_refused(file, tmp_path):
    with file.open("wb") as stream, archives.create(stream, Passphrase(CHOSEN)) as archive:
        archive.add_bytes("../../outside", b"")
    with pytest.raises(BadInputError, match="not a file of a home"):
        restore(file, tmp_path / "new", CHOSEN)
    assert not (tmp_path / "outside").exists()


def test_no_secret_is_ever_beside_the_backup(home, file, monkeypatch):
    (home / "participant").mkdir()
    (home / "participant/invitation").write_bytes(secret := random.Random(0).randbytes(32))
    add_bytes, seen = archives.Archive.add_bytes, []

    def look(*arguments):
        seen.extend(each.read_bytes() for each in file.parent.rglob("*") if each.is_file())
        add_bytes(*arguments)

    monkeypatch.setattr(archives.Archive, "add_bytes", look)
    back_up(home, file)
    assert seen
    assert not any(secret in each for each in (*seen, file.read_bytes()))
    assert (list(file.parent.iterdir()), list(home.glob(".backup/*"))) == ([file], [])


def test_a_large_file_is_never_in_memory_and_all_is_synced(home, file, tmp_path, monkeypatch):
    (home / "edge/update").write_bytes(content := random.Random(0).randbytes(32 << 20))
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    tracemalloc.start()
    try:
        back_up(home, file)
        assert {file.stat().st_ino, file.parent.stat().st_ino} <= synced
        synced.clear()
        restore(file, new := tmp_path / "new")
        assert tracemalloc.get_traced_memory()[1] < len(content) // 4
    finally:
        tracemalloc.stop()
    assert (new / "edge/update").read_bytes() == content
    assert {each.stat().st_ino for each in (tmp_path, new, *new.rglob("*"))} <= synced
