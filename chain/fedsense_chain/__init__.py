"""The two public stores: the contracts on an EVM chain, and IPFS."""
