"""Who pays the gas of a dispute or a claim: the platform, or any key that has some."""

import re
from pathlib import Path

from fedsense.errors import BadInputError
from fedsense.wire.signatures import Signer
from fedsense_auditor.keys import KeyFile, usable_signer
from fedsense_chain.ledger import Ledger
from fedsense_chain.relayer import Relayer
from fedsense_cli.record_options import Where
from fedsense_client import Platform
from fedsense_ops.operators import connect

_RAW_KEY_BYTES = 32


def read_signer(path: Path) -> Signer:
    """An auditor's key file, a home's relayer key, or a key in hexadecimal as wallets export it."""
    with path.open("rb") as file:
        content = file.read(100)
    if len(content) == _RAW_KEY_BYTES:
        return usable_signer(content.hex())
    digits = re.fullmatch(rb"\s*(?:0x)?([0-9a-fA-F]{64})\s*", content)
    return usable_signer(digits[1].decode()) if digits else KeyFile.read(path).signer


def own_relayer(ledger: Ledger, gas_key: Path) -> Relayer:
    signer = read_signer(gas_key)
    if not ledger.has_gas(signer.address):
        raise BadInputError(f"{signer.address} has no gas on this chain")
    return Relayer(ledger, signer)


def relay_for(home: Path, where: Where, ledger: Ledger, gas_key: Path | None) -> Relayer | Platform:
    if gas_key is not None:
        return own_relayer(ledger, gas_key)
    if where.rpc and not where.url:
        raise BadInputError("with no platform to relay it, this needs a key with gas in --gas-key")
    return connect(home, where.url)
