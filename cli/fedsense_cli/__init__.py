"""The `fedsense` command, which parses options, calls the other packages and prints."""
