"""Keeping an agent running for each of a home's tasks, within its owner's limits."""
