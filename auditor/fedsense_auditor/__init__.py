"""Verifies a task from the chain and IPFS alone."""
