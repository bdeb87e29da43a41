"""One round, as plain functions. Start at `run.py`, which calls the stages in order."""
