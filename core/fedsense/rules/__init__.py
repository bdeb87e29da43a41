"""The rules of a round. Workers, auditors and the simulator all call these."""
