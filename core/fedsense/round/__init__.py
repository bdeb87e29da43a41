"""One round from end to end, as plain functions over the rules."""
