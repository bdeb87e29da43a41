"""The two public stores: the contracts on an EVM chain, and IPFS."""

import sys
from contextlib import suppress
from importlib import import_module

# py_ecc, which web3 brings, raises the recursion limit to 100,000 for curves that nothing here
# uses. Deeply nested JSON from a stranger would then crash the process instead of raising.
with suppress(ImportError):
    import_module("py_ecc")
if sys.getrecursionlimit() == 100_000:
    sys.setrecursionlimit(1000)
