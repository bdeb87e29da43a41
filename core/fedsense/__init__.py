"""Learning, wire formats and the rules of a round. No network, database or chain."""
