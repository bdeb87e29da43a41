"""A round, from its opening to its settlement. Start at `lifecycle`."""
