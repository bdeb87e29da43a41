"""Accounts, keys, the open round's inbox, and an index of what the chain records."""
