"""The key and the payout address. No service is needed."""

import json

import pytest
from eth_account import Account

from fedsense.errors import BadInputError
from fedsense.wire.signatures import Signer
from fedsense_participant.home import Home, KeyInUseError
from fedsense_participant.storage.keystore import from_keystore, to_keystore

CHECKSUMMED = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"


def wallets_keystore(signer, password="battery", **costs):
    keystore = Account.encrypt(signer.secret, password, iterations=2)
    keystore["crypto"]["kdfparams"] |= costs
    return json.dumps(keystore).encode()


def test_a_key_is_made_once_and_is_its_owners_alone(tmp_path):
    assert Home(tmp_path).address == Home(tmp_path).address != Home(tmp_path / "other").address
    Home(tmp_path).set_payout(CHECKSUMMED)
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


def test_a_replaced_key_is_kept_with_what_belongs_to_it(tmp_path):
    home, other = Home(tmp_path), Signer.generate()
    first = home.signer
    home.set_payout(CHECKSUMMED)
    with pytest.raises(KeyInUseError, match=first.address):
        home.adopt(other)
    home.adopt(other, replace=True)
    assert (home.address, home.profile.payout) == (other.address, None)
    home.adopt(home.kept_key(first.address), replace=True)
    assert (home.signer, home.profile.payout) == (first, CHECKSUMMED.lower())
    assert home.kept_addresses() == [other.address]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        (CHECKSUMMED.replace("aA", "Aa"), "checksum"),
        (CHECKSUMMED[:-1], "40 digits"),
        (CHECKSUMMED[2:], "0x"),
        ("0x" + "0" * 40, "lost"),
    ],
)
def test_a_payout_address_that_would_lose_tokens_is_refused(tmp_path, address, message):
    with pytest.raises(BadInputError, match=message):
        Home(tmp_path).set_payout(address)


def test_keystores_that_cannot_be_used_say_why():
    signer = Signer.generate()
    assert from_keystore(wallets_keystore(signer), "battery") == signer
    for content, password, message in [
        (wallets_keystore(signer), "wrong", "password does not open"),
        (wallets_keystore(signer, n=2**40), "battery", "far more work"),
        (b"[" * 60_000, "battery", "not an Ethereum keystore"),
        (b'{"crypto": {}}', "battery", "not an Ethereum keystore"),
    ]:
        with pytest.raises(BadInputError, match=message):
            from_keystore(content, password)
    with pytest.raises(BadInputError, match="at least 8"):
        to_keystore(signer, "short")


def test_the_commands_move_a_key_to_another_home(tmp_path, cli):
    old, new, file = Home(tmp_path / "old"), Home(tmp_path / "new"), tmp_path / "key.json"
    env, unrelated = {"FEDSENSE_KEY_PASSWORD": "correct horse"}, new.address
    assert cli("participant", "backup", file, "--home", tmp_path / "old", env=env).status == 0
    assert cli("participant", "backup", file, "--home", tmp_path / "new", env=env).status == 2
    restore = ("participant", "restore", file, "--home", tmp_path / "new")
    assert "--replace" in cli(*restore, env=env).stderr
    assert new.address == unrelated
    assert cli(*restore, "--replace", "--json", env=env).json == {"address": old.address}
    assert new.signer == old.signer
