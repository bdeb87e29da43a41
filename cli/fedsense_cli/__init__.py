"""The `fedsense` command and the supervisor of local services."""
