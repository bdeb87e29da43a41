"""Getting back what a crash, a restore, the chain or IPFS has lost."""
