"""The default defence of rules version 2. docs/filter.md explains it."""
