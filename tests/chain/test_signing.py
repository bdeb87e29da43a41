"""Our EIP-712 against eth_account's."""

import pytest
from eth_account import Account

from fedsense.wire import signatures
from fedsense.wire.cid import cid_of, cid_to_bytes
from fedsense.wire.messages import Domain
from tests.chain.world import changed, mirrored

SIGNER = signatures.Signer(b"\x01" * 32)
DOMAIN = Domain(chain_id=1337, contract="0x" + "c0" * 20)
HASH, OTHER = b"\xab" * 32, "0x" + "0b" * 20
SUBMISSION = signatures.sign_submission(
    SIGNER,
    DOMAIN,
    task=1,
    round=2,
    base_root=HASH.hex(),
    update=cid_of(b"update"),
    update_root="cd" * 32,
    rows=3,
)
SUBMISSION_MEMBERS = {
    "uint32 task": 1,
    "uint32 round": 2,
    "address author": SIGNER.address,
    "bytes32 baseRoot": HASH,
    "uint8 updateCodec": 0x55,
    "bytes32 updateDigest": cid_to_bytes(SUBMISSION.update)[4:],
    "bytes32 updateRoot": b"\xcd" * 32,
    "uint32 rows": 3,
}


def reference_signature(struct, members):
    types = {}

    def message(struct, members):
        values, types[struct] = {}, []
        for member, value in members.items():
            kind, name = member.split()
            types[struct].append({"name": name, "type": kind})
            values[name] = message(kind, value) if isinstance(value, dict) else value
        return values

    values = message(struct, members)
    domain = {"name": "fedsense", "version": "1", "chainId": 1337}
    domain["verifyingContract"] = DOMAIN.contract
    return bytes(Account.sign_typed_data(SIGNER.secret, domain, types, values).signature).hex()


@pytest.mark.parametrize(
    ("struct", "members", "ours"),
    [
        ("Submission", SUBMISSION_MEMBERS, SUBMISSION.signature),
        (
            "Receipt",
            {"Submission submission": SUBMISSION_MEMBERS, "uint32 number": 4},
            signatures.sign_receipt(SIGNER, DOMAIN, SUBMISSION, 4).signature,
        ),
        (
            "Join",
            {"uint32 task": 1, "bytes32 sessionHash": HASH},
            signatures.sign_join(SIGNER, DOMAIN, task=1, session_hash=HASH.hex()),
        ),
        (
            "Claim",
            {
                "address earner": SIGNER.address,
                "address payout": OTHER,
                "address[] operators": [OTHER, DOMAIN.contract],
                "uint256 nonce": 5,
            },
            signatures.sign_claim(
                SIGNER, DOMAIN, payout=OTHER, operators=[OTHER, DOMAIN.contract], nonce=5
            ).signature,
        ),
        (
            "Grant",
            {
                "uint32 task": 1,
                "address auditor": OTHER,
                "bytes32 publicKey": HASH,
                "bytes sealedKey": b"key",
            },
            signatures.sign_grant(
                SIGNER, DOMAIN, task=1, auditor=OTHER, public_key=HASH.hex(), sealed_key=b"key"
            ),
        ),
    ],
    ids=["submission", "receipt", "join", "claim", "grant"],
)
def test_a_signature_equals_eth_accounts(struct, members, ours):
    assert ours == reference_signature(struct, members)


def test_a_signer_has_its_ethereum_address_and_hides_its_secret():
    assert SIGNER.address == Account.from_key(SIGNER.secret).address.lower()
    assert repr(SIGNER) == "Signer()"


def test_receipts_and_joins_name_their_signer():
    receipt = signatures.sign_receipt(SIGNER, DOMAIN, SUBMISSION, 0)
    assert signatures.receipt_signer(DOMAIN, receipt) == SIGNER.address
    assert signatures.receipt_signer(DOMAIN, changed(receipt, number=1)) != SIGNER.address
    assert not signatures.receipt_signer(
        DOMAIN, changed(receipt, signature=mirrored(receipt.signature))
    )

    join = {"task": 1, "session_hash": HASH.hex()}
    signature = signatures.sign_join(SIGNER, DOMAIN, **join)
    assert signatures.join_signer(DOMAIN, **join, signature=signature) == SIGNER.address
    for broken in ("", "zz", signature[:-2], signature + "00"):
        assert signatures.join_signer(DOMAIN, **join, signature=broken) is None


def test_a_second_spelling_of_the_cid_is_not_signed():
    cid = SUBMISSION.update
    respelled = cid[:-1] + chr(ord(cid[-1]) + 1)
    assert cid_to_bytes(respelled) == cid_to_bytes(cid)
    assert not signatures.submission_is_signed(DOMAIN, changed(SUBMISSION, update=respelled))
