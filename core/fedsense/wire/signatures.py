"""EIP-712 signatures. Whatever is accepted here, the contract accepts too, and the reverse."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Annotated, Self

from coincurve import PrivateKey, PublicKey

# The default back end lets go of the interpreter four times a hash, which slows a busy server.
from eth_hash.backends.pysha3 import keccak256 as keccak
from pydantic import FailFast

from fedsense.wire.cid import cid_from_bytes, cid_to_bytes
from fedsense.wire.messages import Domain, Receipt, Signature, Submission, Uint32
from fedsense.wire.records import Address, Record

# Anyone can mirror a signature's s about this point, so only the lower one counts.
_HALF_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0

_DOMAIN = "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
_SUBMISSION = (
    "Submission(uint32 task,uint32 round,address author,bytes32 baseRoot,"
    "uint8 updateCodec,bytes32 updateDigest,bytes32 updateRoot,uint32 rows)"
)
_RECEIPT = "Receipt(Submission submission,uint32 number)" + _SUBMISSION
_JOIN = "Join(uint32 task,bytes32 sessionHash)"
_DECLARE = "Declare(uint32 task,bytes32 declarationHash)"
_STATEMENT = "Statement(bytes content)"
_CLAIM = "Claim(address earner,address payout,address[] operators,uint256 nonce)"
_PUBLISH = "Publish(bytes32 termsHash)"
_TOP_UP = "TopUp(uint32 task,uint32 rounds)"
_GRANT = "Grant(uint32 task,address auditor,bytes32 publicKey,bytes sealedKey)"
_NOTICE = "Notice(uint32 task,uint32 round)"
_CHALLENGE = "Challenge(uint32 task,uint32 round,uint32 chunk)"
_PERMIT = "Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)"

# A member of a signed struct: a number, 32 bytes, or an address or digest in hex.
_Member = int | bytes | str


@dataclass(frozen=True)
class Signer:
    """A secp256k1 key, which is an identity on the chain."""

    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(PrivateKey().secret)

    @cached_property
    def address(self) -> str:
        return _address_of(_private_key(self.secret).public_key)


class Claim(Record):
    """An earner's order to send all that these operators owe it to `payout`, good for one use."""

    earner: Address
    payout: Address
    operators: Annotated[tuple[Address, ...], FailFast()]
    nonce: Uint32
    signature: Signature


def sign_submission(
    signer: Signer,
    domain: Domain,
    *,
    task: int,
    round: int,
    base_root: str,
    update: str,
    update_root: str,
    rows: int,
) -> Submission:
    unsigned = Submission(
        task=task,
        round=round,
        author=signer.address,
        base_root=base_root,
        update=update,
        update_root=update_root,
        rows=rows,
        signature="0" * 130,
    )
    signature = _sign(signer, domain_separator(domain), _hash_submission(unsigned))
    return unsigned.model_copy(update={"signature": signature})


def submission_is_signed(domain: Domain, submission: Submission) -> bool:
    # The chain keeps a CID's codec and digest, which must spell the same CID when read back.
    update = cid_to_bytes(submission.update)
    if update[3] != 32 or cid_from_bytes(update) != submission.update:
        return False
    return _recover(domain, _hash_submission(submission), submission.signature) == submission.author


def sign_receipt(signer: Signer, domain: Domain, submission: Submission, number: int) -> Receipt:
    struct = _hash_struct(_RECEIPT, _hash_submission(submission), number)
    signature = _sign(signer, domain_separator(domain), struct)
    return Receipt(submission=submission, number=number, signature=signature)


def receipt_signer(domain: Domain, receipt: Receipt) -> str | None:
    struct = _hash_struct(_RECEIPT, _hash_submission(receipt.submission), receipt.number)
    return _recover(domain, struct, receipt.signature)


def sign_join(signer: Signer, domain: Domain, *, task: int, session_hash: str) -> str:
    """Tie a session, named by a 32-byte hash in hex, to this key. It never reaches the chain."""
    return _sign(signer, domain_separator(domain), _hash_struct(_JOIN, task, session_hash))


def join_signer(domain: Domain, *, task: int, session_hash: str, signature: str) -> str | None:
    return _recover(domain, _hash_struct(_JOIN, task, session_hash), signature)


def sign_declaration(signer: Signer, domain: Domain, *, task: int, digest: str) -> str:
    return _sign(signer, domain_separator(domain), _hash_struct(_DECLARE, task, digest))


def declaration_signer(domain: Domain, *, task: int, digest: str, signature: str) -> str | None:
    return _recover(domain, _hash_struct(_DECLARE, task, digest), signature)


def sign_statement(signer: Signer, domain: Domain, content: bytes) -> str:
    """For what never reaches the chain. The content must begin by saying what kind it is."""
    return _sign(signer, domain_separator(domain), _hash_struct(_STATEMENT, keccak(content)))


def statement_signer(domain: Domain, content: bytes, signature: str) -> str | None:
    return _recover(domain, _hash_struct(_STATEMENT, keccak(content)), signature)


def sign_claim(
    signer: Signer, domain: Domain, *, payout: str, operators: Sequence[str], nonce: int
) -> Claim:
    """`nonce` is the number of claims that this key has made."""
    struct = _hash_claim(signer.address, payout, operators, nonce)
    return Claim(
        earner=signer.address,
        payout=payout,
        operators=tuple(operators),
        nonce=nonce,
        signature=_sign(signer, domain_separator(domain), struct),
    )


def claim_is_signed(domain: Domain, claim: Claim) -> bool:
    struct = _hash_claim(claim.earner, claim.payout, claim.operators, claim.nonce)
    return _recover(domain, struct, claim.signature) == claim.earner


def sign_publication(operator: Signer, domain: Domain, *, terms_hash: str) -> str:
    return _sign(operator, domain_separator(domain), _hash_struct(_PUBLISH, terms_hash))


def sign_top_up(operator: Signer, domain: Domain, *, task: int, rounds: int) -> str:
    """`rounds` is the new total, so that a replay adds nothing."""
    return _sign(operator, domain_separator(domain), _hash_struct(_TOP_UP, task, rounds))


def sign_grant(
    operator: Signer, domain: Domain, *, task: int, auditor: str, public_key: str, sealed_key: bytes
) -> str:
    struct = _hash_struct(_GRANT, task, auditor, public_key, keccak(sealed_key))
    return _sign(operator, domain_separator(domain), struct)


def sign_notice(operator: Signer, domain: Domain, *, task: int, round: int) -> str:
    return _sign(operator, domain_separator(domain), _hash_struct(_NOTICE, task, round))


def sign_challenge(auditor: Signer, domain: Domain, *, task: int, round: int, chunk: int) -> str:
    return _sign(auditor, domain_separator(domain), _hash_struct(_CHALLENGE, task, round, chunk))


def sign_permit(
    owner: Signer, token_separator: bytes, *, spender: str, value: int, nonce: int, deadline: int
) -> str:
    """An ERC-2612 allowance, for a key that has tokens but no gas."""
    struct = _hash_struct(_PERMIT, owner.address, spender, value, nonce, deadline)
    return _sign(owner, token_separator, struct)


@lru_cache(maxsize=16)
def domain_separator(domain: Domain) -> bytes:
    name, version = keccak(b"fedsense"), keccak(b"1")
    return _hash_struct(_DOMAIN, name, version, domain.chain_id, domain.contract)


def _hash_submission(submission: Submission) -> bytes:
    update = cid_to_bytes(submission.update)
    return _hash_struct(
        _SUBMISSION,
        submission.task,
        submission.round,
        submission.author,
        submission.base_root,
        update[1],
        update[4:],
        submission.update_root,
        submission.rows,
    )


def _hash_claim(earner: str, payout: str, operators: Sequence[str], nonce: int) -> bytes:
    return _hash_struct(_CLAIM, earner, payout, keccak(b"".join(map(_word, operators))), nonce)


def _hash_struct(struct_type: str, *members: _Member) -> bytes:
    return keccak(_type_hash(struct_type) + b"".join(map(_word, members)))


@lru_cache
def _type_hash(struct_type: str) -> bytes:
    return keccak(struct_type.encode())


def _word(member: _Member) -> bytes:
    if isinstance(member, bytes):
        return member
    return (int(member, 16) if isinstance(member, str) else member).to_bytes(32, "big")


@lru_cache
def _private_key(secret: bytes) -> PrivateKey:
    """Making one costs more than signing with it."""
    return PrivateKey(secret)


def _digest(separator: bytes, struct: bytes) -> bytes:
    return keccak(b"\x19\x01" + separator + struct)


def _sign(signer: Signer, separator: bytes, struct: bytes) -> str:
    signed = _private_key(signer.secret).sign_recoverable(_digest(separator, struct), hasher=None)
    return (signed[:64] + bytes([27 + signed[64]])).hex()


def _recover(domain: Domain, struct: bytes, signature: str) -> str | None:
    digest = _digest(domain_separator(domain), struct)
    try:
        signed = bytes.fromhex(signature)
        if signed[64:] not in (b"\x1b", b"\x1c") or int.from_bytes(signed[32:64]) > _HALF_ORDER:
            return None
        recoverable = signed[:64] + bytes([signed[64] - 27])
        return _address_of(PublicKey.from_signature_and_message(recoverable, digest, hasher=None))
    except ValueError:
        return None


def _address_of(public_key: PublicKey) -> str:
    return "0x" + keccak(public_key.format(compressed=False)[1:])[-20:].hex()
