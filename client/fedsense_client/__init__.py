"""The HTTP client of a fedsense platform."""
