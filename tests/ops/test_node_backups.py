"""Backups of a home that has no platform, on a participant's installation."""

import json

import numpy as np

from fedsense.wire.model import Model
from fedsense_node.edge.keys import edge_key
from fedsense_node.edge.originals import Originals
from fedsense_node.peer.store import PeerStore
from fedsense_ops.web.tls import public_settings
from fedsense_participant.home import Home
from tests.participant_app.test_joining import started


def answer(*arguments):
    with started(*arguments, "--json") as command:
        return json.loads(command.communicate(timeout=60)[0])


def identity(home):
    """The edge's, its certificate's, the participant's, and that of its peer."""
    pin = public_settings(home, "https://edge.example.org", None, None)["tls_fingerprint"]
    return edge_key(home / "edge"), pin, Home(home).address, journal(home).key.public_key


def journal(home):
    return PeerStore(Home(home).path / Home(home).address / "tasks/1-0a/peer", {"weights": 1})


def test_an_edge_and_a_peer_come_back_with_their_proofs_and_without_readings(tmp_path):
    old, new, file = tmp_path / "old", tmp_path / "new", tmp_path / "backup.zip"
    assert "no platform, edge or participant" in answer("backup", file, "--home", old)["error"]
    before, cid = identity(old), Originals(old / "edge/0x1/1").keep(b"a sealed update")
    journal(old).keep_sent(2, signed := Model({"weights": np.ones(1, np.int32)}))
    Home(old).budget.set_limit(3)
    (old / "participant/copies").mkdir()
    (old / "participant/copies/garden.csv").write_text("12.5")

    assert answer("backup", file, "--home", old)["edge_files"] == 2
    assert answer("restore", file, "--home", new)["contract"] is None

    assert identity(new) == before
    assert Originals(new / "edge/0x1/1").read(cid) == b"a sealed update"
    assert journal(new).sent(2).cid == signed.cid
    assert Home(new).budget.balance().limit == 3
    assert not list(new.rglob("*.csv"))
    assert not any(each.stat().st_mode & 0o077 for each in (file, *new.rglob("*")))
