"""Rebuild the shipped artifacts from a checkout: `python -m fedsense_chain.compile`."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import solcx

CONTRACTS = Path(__file__).parents[2] / "contracts"
ARTIFACTS = Path(__file__).parent / "artifacts"
SHIPPED = {"Ledger": "src/Ledger.sol", "DevToken": "src/DevToken.sol"}

_SETTINGS = {
    # Ganache knows nothing later.
    "evmVersion": "shanghai",
    "viaIR": True,
    "optimizer": {"enabled": True, "runs": 1000},
    # Without metadata the code depends on what the sources mean, not on their comments.
    "metadata": {"appendCBOR": False},
}


def compile_contracts(wanted: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """The artifact of each named contract, given its file under contracts/."""
    if not (CONTRACTS / "node_modules").exists():
        install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(install, cwd=CONTRACTS, check=True)
    paths = {str(path.relative_to(CONTRACTS)) for path in CONTRACTS.glob("src/**/*.sol")}
    outputs = ["abi", "evm.bytecode.object", "evm.deployedBytecode.object"]
    request = {
        "language": "Solidity",
        "sources": {
            path: {"content": (CONTRACTS / path).read_text()}
            for path in sorted(paths | set(wanted.values()))
        },
        "settings": {
            **_SETTINGS,
            "outputSelection": {path: {name: outputs} for name, path in wanted.items()},
        },
    }
    compiled = solcx.compile_standard(request, solc_binary=CONTRACTS / "solc.js")["contracts"]
    return {name: _artifact(compiled[path][name]) for name, path in wanted.items()}


def _artifact(compiled: dict[str, Any]) -> dict[str, Any]:
    return {
        "format": "fedsense-artifact/1",
        "abi": compiled["abi"],
        "bytecode": compiled["evm"]["bytecode"]["object"],
        "runtime": compiled["evm"]["deployedBytecode"]["object"],
    }


if __name__ == "__main__":
    for name, artifact in compile_contracts(SHIPPED).items():
        (ARTIFACTS / f"{name}.json").write_text(json.dumps(artifact, separators=(",", ":")) + "\n")
