"""A key as a standard Ethereum keystore (version 3), which any wallet can import."""

import json

from eth_account import Account
from pydantic_core import from_json

from fedsense.errors import BadInputError
from fedsense.wire.signatures import Signer

SHORTEST_PASSWORD = 8
LARGEST_KEYSTORE_BYTES = 64 << 10
# Four times the usual cost. A file may ask for any, and would then hang whoever opens it.
_MOST_SCRYPT_BLOCKS = 1 << 23
_MOST_PBKDF2_ROUNDS = 4_000_000


def to_keystore(signer: Signer, password: str) -> bytes:
    if len(password) < SHORTEST_PASSWORD:
        raise BadInputError(f"the password needs at least {SHORTEST_PASSWORD} characters")
    return json.dumps(Account.encrypt(signer.secret, password), indent=2).encode() + b"\n"


def from_keystore(content: bytes, password: str) -> Signer:
    try:
        keystore = {name.lower(): value for name, value in from_json(content).items()}
        cost = keystore["crypto"]["kdfparams"]
        blocks = int(cost.get("n", 1)) * int(cost.get("r", 1)) * int(cost.get("p", 1))
        too_long = int(cost.get("c", 1)) > _MOST_PBKDF2_ROUNDS or int(cost["dklen"]) > 64
        if too_long or blocks > _MOST_SCRYPT_BLOCKS:
            raise BadInputError("that keystore asks for far more work than wallets use")
        signer = Signer(bytes(Account.decrypt(keystore, password)))
        _ = signer.address
    except Exception as error:  # the library checks little, and so fails in many ways
        if isinstance(error, BadInputError):
            raise
        if "MAC mismatch" in str(error):
            raise BadInputError("the password does not open that keystore") from None
        raise BadInputError("that file is not an Ethereum keystore") from None
    return signer
