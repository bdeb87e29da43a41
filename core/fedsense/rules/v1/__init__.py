"""The default filter of rules version 1. It is frozen: stored tasks are audited by it."""
