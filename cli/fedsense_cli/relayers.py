"""Who pays the gas of a dispute or a claim: the platform, or any key that has some."""

from pathlib import Path

from fedsense.errors import BadInputError
from fedsense_auditor.keys import read_signer
from fedsense_chain.ledger import Ledger
from fedsense_chain.relayer import Relayer
from fedsense_cli.record_options import RecordLocation
from fedsense_client import Platform
from fedsense_ops.operators import connect


def own_relayer(ledger: Ledger, gas_key: Path) -> Relayer:
    signer = read_signer(gas_key)
    if not ledger.has_gas(signer.address):
        raise BadInputError(f"{signer.address} has no gas on this chain")
    return Relayer(ledger, signer)


def relay_for(
    home: Path, where: RecordLocation, ledger: Ledger, gas_key: Path | None
) -> Relayer | Platform:
    if gas_key is not None:
        return own_relayer(ledger, gas_key)
    if where.rpc and not where.url:
        raise BadInputError("with no platform to relay it, this needs a key with gas in --gas-key")
    return connect(home, where.url)
