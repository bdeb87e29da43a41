"""The development chain: Ganache, or anvil on request."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests

from fedsense.errors import BadInputError, FedsenseError, UnreachableError
from fedsense.files import private_folder
from fedsense_ops.services.programs import node_modules, program
from fedsense_ops.services.service import PROBE_SECONDS, Command, direct_session
from fedsense_platform.settings import Settings

_GAS_MONEY = 10**24
_SET_BALANCE = {"Ganache": "evm_setAccountBalance", "anvil": "anvil_setBalance"}


def prepare(settings: Settings) -> Command:
    database = private_folder(settings.chain_data)
    if settings.chain_program == "anvil":
        return _anvil(settings.chain_host, settings.chain_port, database)
    return Command(
        # With Node's small young generation, a settlement spends a sixth of its time collecting.
        [program("node"), "--min-semi-space-size=16", Path(__file__).with_name("ganache.js")],
        {
            "GANACHE_PACKAGE": str(node_modules("ganache") / "ganache"),
            "GANACHE_URL": settings.chain_url,
            "GANACHE_DATABASE": str(database),
        },
    )


def is_ready(settings: Settings) -> bool:
    try:
        call(settings.chain_url, "eth_blockNumber")
    except FedsenseError:
        return False
    return True


def fund(url: str, address: str) -> None:
    """Give `address` money for gas on a development chain, or check that it has some."""
    # Some providers do not say what they run, and any may be too busy to.
    with suppress(FedsenseError):
        if method := _SET_BALANCE.get(call(url, "web3_clientVersion").partition("/")[0]):
            if int(call(url, "eth_getBalance", address, "latest"), 16) <= _GAS_MONEY // 2:
                call(url, method, address, hex(_GAS_MONEY), timeout=60)
            return
    from fedsense_chain.rpc import Rpc, can_pay  # It loads web3.

    if not can_pay(Rpc(url), address):
        raise BadInputError(f"the account {address} cannot pay for gas: send it the chain's coin")


def call(url: str, method: str, *params: object, timeout: float = PROBE_SECONDS) -> Any:
    """Make one JSON-RPC call. Errors leave the URL out, since its path is a secret."""
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    try:
        with direct_session() as session:
            reply = session.post(url, json=request, timeout=timeout).json()
    except requests.RequestException as error:
        raise UnreachableError(f"the chain does not answer ({type(error).__name__})") from None
    if "result" not in reply:
        raise FedsenseError(f"the chain refused {method}: {reply}")
    return reply["result"]


def _anvil(host: str, port: int, database: Path) -> Command:
    # npm keeps only this processor's build, in a package named after it.
    anvil = shutil.which("anvil") or next(node_modules("anvil").glob("*/anvil-*/bin/anvil"))
    return Command(
        [
            anvil,
            *(f"--host={host}", f"--port={port}", "--no-cors", "--quiet"),
            *("--hardfork=shanghai", "--chain-id=1337", "--accounts=0"),
            *("--state", database / "state.json", "--preserve-historical-states"),
        ]
    )
